// Calls that a GPU has yet to finish.
#include "core.h"

static const char event_name[] = "xrt.event";

int gpu_index(const library *xrt, const xrt_device *device) {
  static const char prefix[] = "cuda:";
  const char *name = xrt->device_name(device);
  if (strncmp(name, prefix, sizeof prefix - 1) != 0) return NO_GPU;
  return (int)strtol(name + sizeof prefix - 1, NULL, 10);
}

xrt_event *event_of(PyObject *done) { return PyCapsule_GetPointer(done, event_name); }

static void release_event(PyObject *done) {
  const library *xrt = PyCapsule_GetContext(done);
  xrt->event_release(event_of(done));
}

static xrt_error *wait_unlocked(const library *xrt, xrt_event *event) {
  PyThreadState *thread = PyEval_SaveThread();
  xrt_error *error = xrt->event_wait(event);
  PyEval_RestoreThread(thread);
  return error;
}

// The list holds pairs of an event and a capsule, oldest first.
static bool end_finished_loans(const module_state *m) {
  Py_ssize_t count = 0;
  while (count < PyList_Size(m->lent) &&
         m->xrt->event_is_ready(event_of(PyTuple_GetItem(PyList_GetItem(m->lent, count), 0))))
    count++;
  return count == 0 || PyList_SetSlice(m->lent, 0, count, NULL) == 0;
}

static bool extend_loan(const module_state *m, PyObject *done, const loan *l) {
  if (!l->capsule) return true;
  PyObject *pair = PyTuple_Pack(2, done, l->capsule);
  bool kept = pair && PyList_Append(m->lent, pair) == 0;
  Py_XDECREF(pair);
  return kept;
}

PyObject *event_wrap(const module_state *m, xrt_event *event, const loan *loans, size_t count) {
  PyObject *done = PyCapsule_New(event, event_name, release_event);
  if (done) PyCapsule_SetContext(done, (void *)m->xrt);
  bool ok = done && end_finished_loans(m);
  for (size_t i = 0; ok && i < count; i++) ok = extend_loan(m, done, &loans[i]);
  if (ok) return done;
  m->xrt->error_release(wait_unlocked(m->xrt, event));
  if (!done) m->xrt->event_release(event);
  Py_XDECREF(done);
  return NULL;
}

bool event_wait(const module_state *m, PyObject *done) {
  xrt_error *error = wait_unlocked(m->xrt, event_of(done));
  if (error) raise_error(m, error);
  return !error && end_finished_loans(m);
}

PyObject *download(const module_state *m, const xrt_buffer *handle) {
  size_t size = m->xrt->buffer_size(handle);
  PyObject *bytes = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
  if (!bytes) return NULL;
  char *data = PyByteArray_AsString(bytes);
  PyThreadState *thread = PyEval_SaveThread();
  xrt_error *error = m->xrt->buffer_to_host(handle, data, size);
  PyEval_RestoreThread(thread);
  if (error) raise_error(m, error);
  if (error || !end_finished_loans(m)) Py_CLEAR(bytes);
  return bytes;
}
