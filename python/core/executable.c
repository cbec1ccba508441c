// The type xrt.Executable.
#include "core.h"

enum { ON_STACK = 16 }; // a call with no more arguments and results allocates no lists

typedef struct executable_object {
  PyObject ob_base;
  const library *xrt;
  xrt_executable *handle;
  xrt_device *device;
  bool on_gpu, has_donors;
  PyObject *unused; // as executable_wrap takes it
  Py_ssize_t arity; // the arguments of a call, unused ones included
  size_t argument_count, result_count;
} executable_object;

PyObject *executable_wrap(const module_state *m, xrt_executable *handle, xrt_device *device,
                          PyObject *unused) {
  executable_object *self = PyObject_New(executable_object, m->executable_type);
  if (!self) {
    m->xrt->executable_release(handle);
    return NULL;
  }
  self->xrt = m->xrt;
  self->handle = handle;
  self->device = device;
  self->on_gpu = gpu_index(m->xrt, device) != NO_GPU;
  self->unused = Py_NewRef(unused);
  self->argument_count = m->xrt->executable_argument_count(handle);
  self->result_count = m->xrt->executable_result_count(handle);
  self->has_donors = false;
  for (size_t i = 0; i < self->result_count; i++)
    self->has_donors |= m->xrt->executable_donor(handle, i) >= 0;
  self->arity = unused == Py_None ? (Py_ssize_t)self->argument_count : PyTuple_Size(unused);
  return (PyObject *)self;
}

xrt_executable *executable_handle(PyObject *executable, xrt_device **device) {
  const executable_object *self = (executable_object *)executable;
  *device = self->device;
  return self->handle;
}

static void executable_dealloc(executable_object *self) {
  self->xrt->executable_release(self->handle);
  Py_DECREF(self->unused);
  free_object((PyObject *)self);
}

// Calls

typedef struct call {
  const module_state *m;
  size_t count; // the arguments that are borrowed so far
  loan *loans;
  xrt_buffer **arguments, **results;
  loan stack_loans[ON_STACK];
  xrt_buffer *stack_buffers[ON_STACK];
} call;

static bool make_lists(const executable_object *self, call *c) {
  size_t total = (size_t)self->arity + self->result_count;
  if (total > ON_STACK) {
    c->loans = PyMem_Malloc((size_t)self->arity * sizeof *c->loans + total * sizeof *c->arguments);
    if (!c->loans) {
      PyErr_NoMemory();
      return false;
    }
  }
  c->arguments = total > ON_STACK ? (xrt_buffer **)(c->loans + self->arity) : c->stack_buffers;
  c->results = c->arguments + self->arity;
  for (size_t i = 0; i < self->result_count; i++) c->results[i] = NULL;
  return true;
}

// The caller ends the call even if this fails.
static bool call_begin(executable_object *self, PyObject *arguments, call *c) {
  c->m = state_of((PyObject *)self);
  c->count = 0;
  c->loans = c->stack_loans;
  Py_ssize_t given = PyTuple_Size(arguments);
  if (given != self->arity) {
    raise_message(c->m, XRT_INVALID_ARGUMENT, "expected %zd argument%s, got %zd", self->arity,
                  self->arity == 1 ? "" : "s", given);
    return false;
  }
  if (!make_lists(self, c)) return false;
  for (Py_ssize_t i = 0; i < given; i++) {
    if (self->unused != Py_None && PyTuple_GetItem(self->unused, i) != Py_None) continue;
    const xrt_tensor_type *type = self->xrt->executable_argument(self->handle, c->count);
    parameter p = {self->device, i, type ? type->dtype : 0};
    xrt_buffer *buffer = borrow(c->m, PyTuple_GetItem(arguments, i), p, &c->loans[c->count]);
    c->arguments[c->count++] = buffer;
    if (!buffer) return false;
  }
  return true;
}

static void call_end(call *c) {
  for (size_t i = 0; i < c->count; i++) {
    c->m->xrt->buffer_release(c->arguments[i]);
    loan_end(&c->loans[i]);
  }
  if (c->loans != c->stack_loans) PyMem_Free(c->loans);
}

static PyObject *wrap_results(const module_state *m, xrt_buffer **results, size_t count,
                              PyObject *done) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; i < count; i++) {
    if (!tuple) {
      m->xrt->buffer_release(results[i]);
      continue;
    }
    PyObject *buffer = buffer_wrap(m, results[i], done);
    if (!buffer || PyTuple_SetItem(tuple, (Py_ssize_t)i, buffer) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *wrap_pending_results(const call *c, size_t count, xrt_event *event) {
  PyObject *done = event_wrap(c->m, event, c->loans, c->count);
  if (!done) {
    for (size_t i = 0; i < count; i++) c->m->xrt->buffer_release(c->results[i]);
    return NULL;
  }
  PyObject *results = wrap_results(c->m, c->results, count, done);
  Py_DECREF(done);
  return results;
}

// The place in a call of one of the program's arguments.
static Py_ssize_t position_of(const executable_object *self, int64_t argument) {
  if (self->unused == Py_None) return argument;
  Py_ssize_t i = 0;
  while (PyTuple_GetItem(self->unused, i) != Py_None || argument-- > 0) i++;
  return i;
}

// Makes the exception that is set count the pruned arguments too. Returns NULL.
static PyObject *count_unused(const executable_object *self, const module_state *m) {
  if (self->unused == Py_None) return NULL;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  PyObject *none = PyObject_CallMethod(m->convert, "count_unused", "OO", error, self->unused);
  Py_XDECREF(none);
  PyErr_Restore(type, error, traceback);
  return NULL;
}

static void donate(const executable_object *self, PyObject *arguments, const call *c) {
  for (size_t i = 0; i < self->result_count; i++) {
    int64_t donor = self->xrt->executable_donor(self->handle, i);
    if (donor >= 0)
      c->results[i] = take_donation(c->m, PyTuple_GetItem(arguments, position_of(self, donor)),
                                    c->arguments[donor], &c->loans[donor]);
  }
}

static PyObject *run(const executable_object *self, PyObject *arguments, const call *c,
                     uint64_t timeout) {
  if (self->has_donors) donate(self, arguments, c);
  xrt_event *event = NULL;
  xrt_execute_options options = {.done = self->on_gpu ? &event : NULL,
                                 .timeout_nanoseconds = timeout};
  if (!execute(c->m, self->handle, c->arguments, c->count, c->results, self->result_count,
               options)) {
    for (size_t i = 0; i < self->result_count; i++) self->xrt->buffer_release(c->results[i]);
    return count_unused(self, c->m);
  }
  return event ? wrap_pending_results(c, self->result_count, event)
               : wrap_results(c->m, c->results, self->result_count, NULL);
}

static bool read_timeout(const module_state *m, PyObject *keywords, uint64_t *out) {
  PyObject *nanoseconds = PyObject_CallMethod(m->convert, "timeout_in", "O", keywords);
  if (!nanoseconds) return false;
  *out = PyLong_AsUnsignedLongLong(nanoseconds);
  Py_DECREF(nanoseconds);
  return true;
}

static PyObject *executable_call(executable_object *self, PyObject *arguments, PyObject *keywords) {
  uint64_t timeout = 0;
  if (keywords && !read_timeout(state_of((PyObject *)self), keywords, &timeout)) return NULL;
  call c;
  PyObject *results = call_begin(self, arguments, &c) ? run(self, arguments, &c, timeout) : NULL;
  call_end(&c);
  return results;
}

// Shapes

static size_t result_rank(const executable_object *self, size_t index) {
  return self->xrt->executable_result(self->handle, index)->rank;
}

static PyObject *tuple_of_shapes(const executable_object *self, int64_t *const *dims) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)self->result_count);
  for (size_t i = 0; tuple && i < self->result_count; i++) {
    PyObject *shape = tuple_of_dims(result_rank(self, i), dims[i]);
    if (!shape || PyTuple_SetItem(tuple, (Py_ssize_t)i, shape) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *measure(const executable_object *self, const call *c) {
  size_t count = self->result_count, total = 0;
  for (size_t i = 0; i < count; i++) total += result_rank(self, i);
  int64_t **dims = PyMem_Malloc(count * sizeof *dims + total * sizeof **dims);
  if (!dims) return PyErr_NoMemory();
  int64_t *next = (int64_t *)(dims + count);
  for (size_t i = 0; i < count; next += result_rank(self, i++)) dims[i] = next;
  xrt_error *error =
      self->xrt->executable_result_dims(self->handle, c->arguments, c->count, dims, count);
  PyObject *shapes = error ? raise_error(c->m, error) : tuple_of_shapes(self, dims);
  PyMem_Free(dims);
  return shapes ? shapes : count_unused(self, c->m);
}

static PyObject *result_shapes(PyObject *object, PyObject *arguments) {
  executable_object *self = (executable_object *)object;
  call c;
  PyObject *shapes = call_begin(self, arguments, &c) ? measure(self, &c) : NULL;
  call_end(&c);
  return shapes;
}

// The signature

static PyObject *tensor_type(const module_state *m, const xrt_tensor_type *type) {
  PyObject *shape = PyTuple_New((Py_ssize_t)type->rank);
  for (size_t i = 0; shape && i < type->rank; i++) {
    PyObject *size = type->dims[i] < 0 ? PyUnicode_FromString(type->sizes[i])
                                       : PyLong_FromLongLong(type->dims[i]);
    if (!size || PyTuple_SetItem(shape, (Py_ssize_t)i, size) != 0) Py_CLEAR(shape);
  }
  if (!shape) return NULL;
  PyObject *result = PyObject_CallMethod(m->convert, "tensor_type", "iO", (int)type->dtype, shape);
  Py_DECREF(shape);
  return result;
}

// The types that `get` lists, set among the entries of `unused`.
static PyObject *tensor_types(PyObject *object, __typeof__(xrt_executable_result) *get,
                              Py_ssize_t count, PyObject *unused) {
  const executable_object *self = (executable_object *)object;
  PyObject *tuple = PyTuple_New(count);
  size_t next = 0;
  for (Py_ssize_t i = 0; tuple && i < count; i++) {
    PyObject *item = unused == Py_None ? Py_None : PyTuple_GetItem(unused, i);
    const xrt_tensor_type *type = item == Py_None ? get(self->handle, next++) : NULL;
    item = type ? tensor_type(state_of(object), type) : Py_NewRef(item);
    if (!item || PyTuple_SetItem(tuple, i, item) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *get_arguments(PyObject *object, void *closure) {
  (void)closure;
  const executable_object *self = (executable_object *)object;
  return tensor_types(object, self->xrt->executable_argument, self->arity, self->unused);
}

static PyObject *get_results(PyObject *object, void *closure) {
  (void)closure;
  const executable_object *self = (executable_object *)object;
  return tensor_types(object, self->xrt->executable_result, (Py_ssize_t)self->result_count,
                      Py_None);
}

static PyObject *get_donors(PyObject *object, void *closure) {
  (void)closure;
  const executable_object *self = (executable_object *)object;
  PyObject *tuple = PyTuple_New((Py_ssize_t)self->result_count);
  for (size_t i = 0; tuple && i < self->result_count; i++) {
    int64_t donor = self->xrt->executable_donor(self->handle, i);
    PyObject *item = donor < 0 ? Py_NewRef(Py_None) : PyLong_FromSsize_t(position_of(self, donor));
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

// Counters

static PyObject *list_variants(const executable_object *self, size_t count) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; tuple && i < count; i++) {
    xrt_variant v = {.struct_size = sizeof v};
    xrt_error *error = self->xrt->executable_variant(self->handle, i, &v);
    PyObject *item = error ? raise_error(state_of((PyObject *)self), error)
                           : Py_BuildValue("llk", v.least_batch, v.most_batch, v.calls);
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *counters(PyObject *object, PyObject *unused) {
  (void)unused;
  const executable_object *self = (executable_object *)object;
  xrt_counters c = {.struct_size = sizeof c};
  xrt_error *error = self->xrt->executable_counters(self->handle, &c);
  if (error) return raise_error(state_of(object), error);
  PyObject *variants = list_variants(self, c.variant_count);
  if (!variants) return NULL;
  return PyObject_CallMethod(state_of(object)->convert, "counters", "Nkkkkkkk", variants,
                             c.megamorphic, c.compiles, c.cache_hits, c.constant_bytes,
                             c.mapped_bytes, c.workspace_bytes, c.client_bytes);
}

static PyObject *executable_repr(PyObject *self) {
  return PyObject_CallMethod(state_of(self)->convert, "describe", "O", self);
}

static PyGetSetDef attributes[] = {
    {"arguments", get_arguments, NULL, "A TensorType for each argument of a call.", NULL},
    {"donors", get_donors, NULL,
     "For each result, the position of the argument that is donated to it, or None.", NULL},
    {"results", get_results, NULL, "A TensorType for each result.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"counters", counters, METH_NOARGS,
     "Returns the compiles, the calls of each variant and the memory held."},
    {"result_shapes", result_shapes, METH_VARARGS,
     "Checks the arguments as a call would, and returns the results' shapes. It runs nothing."},
    {0},
};

PyTypeObject *executable_type_new(PyObject *module) {
  PyType_Slot slots[] = {
      {Py_tp_doc, "A compiled program. Call it with arrays; it returns a tuple of buffers."},
      {Py_tp_getset, attributes},
      {Py_tp_methods, methods},
      SLOT(Py_tp_call, executable_call),
      SLOT(Py_tp_dealloc, executable_dealloc),
      SLOT(Py_tp_repr, executable_repr),
      {0},
  };
  PyType_Spec spec = {"xrt.Executable", sizeof(executable_object), 0, SEALED_TYPE, slots};
  return (PyTypeObject *)PyType_FromModuleAndSpec(module, &spec, NULL);
}
