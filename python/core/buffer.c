// The type xrt.Buffer.
#include "core.h"

PyObject *buffer_wrap(const module_state *m, xrt_buffer *handle, PyObject *done) {
  buffer_object *self = PyObject_New(buffer_object, m->buffer_type);
  if (!self) {
    m->xrt->buffer_release(handle);
    return NULL;
  }
  self->xrt = m->xrt;
  self->handle = handle;
  self->done = Py_XNewRef(done);
  return (PyObject *)self;
}

static void buffer_dealloc(buffer_object *self) {
  self->xrt->buffer_release(self->handle);
  Py_XDECREF(self->done);
  free_object((PyObject *)self);
}

// The buffer protocol

static const char *format_of(xrt_dtype dtype) {
  static const char *const formats[] = {
      [XRT_BOOL] = "?", [XRT_I8] = "b",  [XRT_I16] = "h",  [XRT_I32] = "i",   [XRT_I64] = "l",
      [XRT_U8] = "B",   [XRT_U16] = "H", [XRT_U32] = "I",  [XRT_U64] = "L",   [XRT_F16] = "e",
      [XRT_F32] = "f",  [XRT_F64] = "d", [XRT_C64] = "Zf", [XRT_C128] = "Zd",
  };
  return dtype < sizeof formats / sizeof *formats ? formats[dtype] : NULL;
}

static bool asks_for(int flags, int request) { return (flags & request) == request; }

static int buffer_get(buffer_object *self, Py_buffer *view, int flags) {
  if (self->done) {
    view->obj = NULL;
    PyErr_SetString(PyExc_BufferError, "the buffer is on a GPU: numpy.asarray copies it");
    return -1;
  }
  const library *xrt = self->xrt;
  xrt_dtype dtype = xrt->buffer_dtype(self->handle);
  *view = (Py_buffer){.buf = xrt->buffer_data(self->handle),
                      .len = (Py_ssize_t)xrt->buffer_size(self->handle),
                      .itemsize = (Py_ssize_t)xrt->dtype_size(dtype),
                      .ndim = 1};
  if (asks_for(flags, PyBUF_FORMAT)) {
    view->format = (char *)format_of(dtype);
    if (!view->format) {
      PyErr_Format(PyExc_BufferError, "the buffer protocol has no format for %s",
                   xrt->dtype_name(dtype));
      return -1;
    }
  }
  if (asks_for(flags, PyBUF_ND)) {
    view->ndim = (int)xrt->buffer_rank(self->handle);
    view->shape = view->ndim ? (Py_ssize_t *)xrt->buffer_dims(self->handle) : NULL;
  }
  if (asks_for(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'F')) {
    PyErr_SetString(PyExc_BufferError, "the buffer is row-major, not column-major");
    return -1;
  }
  if (asks_for(flags, PyBUF_STRIDES) && view->ndim) {
    view->internal = view->strides = PyMem_Calloc((size_t)view->ndim, sizeof *view->strides);
    if (!view->strides) {
      PyErr_NoMemory();
      return -1;
    }
    PyBuffer_FillContiguousStrides(view->ndim, view->shape, view->strides, (int)view->itemsize,
                                   'C');
  }
  view->obj = Py_NewRef((PyObject *)self);
  return 0;
}

static void buffer_release(PyObject *self, Py_buffer *view) {
  (void)self;
  PyMem_Free(view->internal);
}

// Attributes and methods

static PyObject *get_shape(PyObject *self, void *unused) {
  (void)unused;
  const buffer_object *b = (buffer_object *)self;
  return tuple_of_dims(b->xrt->buffer_rank(b->handle), b->xrt->buffer_dims(b->handle));
}

static PyObject *get_dtype(PyObject *self, void *unused) {
  (void)unused;
  const buffer_object *b = (buffer_object *)self;
  return PyObject_CallMethod(state_of(self)->convert, "numpy_dtype", "i",
                             (int)b->xrt->buffer_dtype(b->handle));
}

static PyObject *get_device(PyObject *self, void *unused) {
  (void)unused;
  const buffer_object *b = (buffer_object *)self;
  return PyUnicode_FromString(b->xrt->device_name(b->xrt->buffer_device(b->handle)));
}

static PyObject *to_array(PyObject *self, PyObject *arguments, PyObject *keywords) {
  char *names[] = {"dtype", "copy", NULL};
  PyObject *dtype = Py_None, *copy = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO:__array__", names, &dtype, &copy))
    return NULL;
  const module_state *m = state_of(self);
  const buffer_object *b = (buffer_object *)self;
  if (!b->done) return PyObject_CallMethod(m->convert, "to_array", "OOOO", self, self, dtype, copy);
  if (copy == Py_False)
    return PyErr_Format(PyExc_ValueError, "the buffer is on a GPU, so NumPy needs a copy");
  PyObject *memory = download(m, b->handle);
  if (!memory) return NULL;
  return PyObject_CallMethod(m->convert, "to_array", "ONOO", self, memory, dtype, Py_None);
}

static PyObject *block_until_ready(PyObject *self, PyObject *unused) {
  (void)unused;
  PyObject *done = ((buffer_object *)self)->done;
  return !done || event_wait(state_of(self), done) ? Py_NewRef(self) : NULL;
}

static PyObject *buffer_repr(PyObject *self) {
  const buffer_object *b = (buffer_object *)self;
  PyObject *shape = get_shape(self, NULL);
  if (!shape) return NULL;
  PyObject *text = PyUnicode_FromFormat("xrt.Buffer(shape=%R, dtype=%s)", shape,
                                        b->xrt->dtype_name(b->xrt->buffer_dtype(b->handle)));
  Py_DECREF(shape);
  return text;
}

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The sizes, as a tuple.", NULL},
    {"dtype", get_dtype, NULL, "The element type, as a NumPy dtype.", NULL},
    {"device", get_device, NULL, "Where it is, such as \"cpu:0\" or \"cuda:0\".", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"__array__", KEYWORD_METHOD(to_array), METH_VARARGS | METH_KEYWORDS,
     "Returns a NumPy array that shares the memory, unless a copy is asked for or needed."},
    {"__dlpack__", KEYWORD_METHOD(dlpack_export), METH_VARARGS | METH_KEYWORDS,
     "Returns a DLPack capsule."},
    {"__dlpack_device__", dlpack_device, METH_NOARGS, "Returns DLPack's device type and index."},
    {"block_until_ready", block_until_ready, METH_NOARGS,
     "Waits for the call that writes the buffer, and returns the buffer."},
    {0},
};

PyTypeObject *buffer_type_new(PyObject *module) {
  PyType_Slot slots[] = {
      {Py_tp_doc,
       "A result. from_dlpack views it without a copy, as numpy.asarray does on the CPU."},
      {Py_tp_getset, attributes},
      {Py_tp_methods, methods},
      SLOT(Py_tp_dealloc, buffer_dealloc),
      SLOT(Py_tp_repr, buffer_repr),
      SLOT(Py_bf_getbuffer, buffer_get),
      SLOT(Py_bf_releasebuffer, buffer_release),
      {0},
  };
  PyType_Spec spec = {"xrt.Buffer", sizeof(buffer_object), 0, SEALED_TYPE, slots};
  return (PyTypeObject *)PyType_FromModuleAndSpec(module, &spec, NULL);
}
