#include "runtime/buffer.h"

#include "runtime/strided.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t max_bytes = (uint64_t)1 << BUFFER_MAX_BITS;

// Where a borrowed buffer with no elements points.
static const alignas(MEMORY_ALIGNMENT) char no_elements[MEMORY_ALIGNMENT];

static bool is_writable(xrt_host_use use) {
  return use == XRT_HOST_BORROW_WRITABLE || use == XRT_DEVICE_BORROW_WRITABLE;
}

// Checks

// The limit holds for the other sizes of an empty array too, so that its strides cannot overflow.
static xrt_error *measure(xrt_dtype dtype, strided_shape shape, size_t *size) {
  if (shape.element_bytes == 0) return INVALID("expected an xrt_dtype, got %d", (int)dtype);
  if (shape.rank > BUFFER_MAX_RANK)
    return INVALID("expected a rank of at most %d, got %zu", BUFFER_MAX_RANK, shape.rank);
  if (shape.rank && !shape.dims) return INVALID("expected %zu dims, got NULL", shape.rank);
  uint64_t bytes = shape.element_bytes;
  bool empty = false;
  for (size_t i = 0; i < shape.rank; i++) {
    int64_t dim = shape.dims[i];
    if (dim < 0) return INVALID("expected dimension %zu to be at least 0, got %" PRId64, i, dim);
    if (dim == 0)
      empty = true;
    else if (__builtin_mul_overflow(bytes, dim, &bytes) || bytes > max_bytes)
      return INVALID("dimension %zu, of size %" PRId64 ", takes the array past 2^%d bytes", i, dim,
                     BUFFER_MAX_BITS);
  }
  *size = empty ? 0 : bytes;
  return NULL;
}

// For an array that has elements.
static xrt_error *check_strides(const xrt_host_array *array) {
  uint64_t span = 0;
  for (size_t i = 0; i < array->rank; i++) {
    int64_t stride = array->byte_strides[i];
    uint64_t reach = stride < 0 ? -(uint64_t)stride : (uint64_t)stride;
    if (__builtin_mul_overflow(reach, array->dims[i] - 1, &reach) || reach > max_bytes - span)
      return INVALID("stride %zu, of %" PRId64 " bytes, takes the array past 2^%d bytes", i, stride,
                     BUFFER_MAX_BITS);
    span += reach;
    if (stride == 0 && array->dims[i] > 1 && is_writable(array->use))
      return INVALID(
          "expected the elements of a writable array to be distinct, but stride %zu is 0", i);
  }
  return NULL;
}

// Making and releasing

// One allocation holds the struct, the dims and room for strides. The caller sets `data`.
static xrt_buffer *new_header(xrt_device *device, xrt_dtype dtype, strided_shape shape,
                              size_t size) {
  xrt_buffer *buffer = malloc(sizeof *buffer + 2 * shape.rank * sizeof(int64_t));
  if (!buffer) return NULL;
  *buffer = (xrt_buffer){.references = 1,
                         .device = device,
                         .dtype = dtype,
                         .rank = shape.rank,
                         .dims = (int64_t *)(buffer + 1),
                         .size = size,
                         .capacity = size};
  for (size_t i = 0; i < shape.rank; i++) buffer->dims[i] = shape.dims[i];
  client_retain(device->client);
  return buffer;
}

static xrt_error *hand_over(xrt_buffer *buffer, xrt_error *error, xrt_buffer **out) {
  if (error)
    xrt_buffer_release(buffer);
  else
    *out = buffer;
  return error;
}

static xrt_error *new_owned(xrt_device *device, xrt_dtype dtype, strided_shape shape, size_t size,
                            xrt_buffer **out) {
  xrt_buffer *buffer = new_header(device, dtype, shape, size);
  if (!buffer) return error_out_of_memory();
  buffer->owned = buffer->writable = true;
  buffer->remote = device->client->ops->is_remote;
  return hand_over(buffer, device->client->ops->take(device->client, size, &buffer->data), out);
}

static xrt_error *new_copy(xrt_device *device, const xrt_host_array *array, strided_shape shape,
                           size_t size, xrt_buffer **out) {
  xrt_client *client = device->client;
  xrt_buffer *buffer = NULL;
  xrt_error *error = new_owned(device, array->dtype, shape, size, &buffer);
  if (!buffer) return error;
  if (size)
    error = client->ops->upload(client, buffer->data, shape, array->data, array->byte_strides);
  if (!error && array->release) array->release(array->context);
  return hand_over(buffer, error, out);
}

static xrt_error *new_borrowed(xrt_device *device, const xrt_host_array *array, strided_shape shape,
                               size_t size, xrt_buffer **out) {
  xrt_buffer *buffer = new_header(device, array->dtype, shape, size);
  if (!buffer) return error_out_of_memory();
  buffer->writable = is_writable(array->use);
  buffer->data = (void *)(size ? array->data : no_elements);
  buffer->remote = size && array->use >= XRT_DEVICE_BORROW && device->client->ops->is_remote;
  bool strided = size && array->byte_strides && !strides_are_dense(shape, array->byte_strides);
  if (strided || ((uintptr_t)buffer->data & (shape.element_bytes - 1))) {
    buffer->byte_strides = buffer->dims + shape.rank;
    if (strided)
      memcpy(buffer->byte_strides, array->byte_strides, shape.rank * sizeof(int64_t));
    else
      dense_strides(shape, buffer->byte_strides);
  }
  xrt_error *error = buffer->remote ? device->client->ops->check_borrowed(buffer) : NULL;
  buffer->release = error ? NULL : array->release;
  buffer->context = array->context;
  return hand_over(buffer, error, out);
}

static xrt_error *from_host(xrt_device *device, const xrt_host_array *given, xrt_buffer **out) {
  if (!out) return INVALID("`out` is NULL");
  *out = NULL;
  if (!device) return INVALID("expected a device, got NULL");
  if (!given) return INVALID("expected an array, got NULL");
  xrt_host_array array;
  XRT_TRY(read_options(given, &array, sizeof array, "xrt_host_array"));
  if ((unsigned)array.use > XRT_DEVICE_BORROW_WRITABLE)
    return INVALID("expected an xrt_host_use, got %d", (int)array.use);
  strided_shape shape = {xrt_dtype_size(array.dtype), array.rank, array.dims};
  size_t size = 0;
  XRT_TRY(measure(array.dtype, shape, &size));
  if (size && !array.data) return INVALID("expected %zu bytes of data, got NULL", size);
  if (size && array.byte_strides) XRT_TRY(check_strides(&array));
  return array.use == XRT_HOST_COPY ? new_copy(device, &array, shape, size, out)
                                    : new_borrowed(device, &array, shape, size, out);
}

static xrt_error *create(xrt_device *device, xrt_dtype dtype, strided_shape shape,
                         xrt_buffer **out) {
  if (!out) return INVALID("`out` is NULL");
  *out = NULL;
  if (!device) return INVALID("expected a device, got NULL");
  size_t size = 0;
  XRT_TRY(measure(dtype, shape, &size));
  return new_owned(device, dtype, shape, size, out);
}

xrt_error *xrt_buffer_from_host(xrt_device *device, const xrt_host_array *array, xrt_buffer **out) {
  xrt_error *error = from_host(device, array, out);
  return error ? error_prefix(error, "xrt_buffer_from_host") : NULL;
}

xrt_error *xrt_buffer_create(xrt_device *device, xrt_dtype dtype, size_t rank, const int64_t *dims,
                             xrt_buffer **out) {
  xrt_error *error = create(device, dtype, (strided_shape){xrt_dtype_size(dtype), rank, dims}, out);
  return error ? error_prefix(error, "xrt_buffer_create") : NULL;
}

void xrt_buffer_retain(xrt_buffer *buffer) {
  if (buffer) atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
}

void xrt_buffer_release(xrt_buffer *buffer) {
  if (!buffer || buffer->is_view) return;
  // A sole owner, which is the common case, needs no atomic write.
  if (atomic_load(&buffer->references) != 1 && atomic_fetch_sub(&buffer->references, 1) != 1)
    return;
  xrt_client *client = buffer->device->client;
  if (buffer->owned) client->ops->give(client, buffer->data, buffer->capacity);
  if (buffer->release && buffer->remote) client->ops->drain(client);
  if (buffer->release) buffer->release(buffer->context);
  free(buffer);
  xrt_client_release(client);
}

// Contents

void buffer_read(const xrt_buffer *buffer, void *dense) {
  if (buffer->byte_strides)
    strided_copy(buffer_shape(buffer), dense, NULL, buffer->data, buffer->byte_strides);
  else if (buffer->size)
    memmove(dense, buffer->data, buffer->size);
}

void buffer_write(xrt_buffer *buffer, const void *dense) {
  if (buffer->byte_strides)
    strided_copy(buffer_shape(buffer), buffer->data, buffer->byte_strides, dense, NULL);
  else if (buffer->size)
    memmove(buffer->data, dense, buffer->size);
}

xrt_error *buffer_await_contents(const xrt_buffer *buffer) {
  if (!background_await(buffer->device->client->calls, &buffer->writers))
    return INVALID(
        "the call that writes the buffer was made before a fork, and runs in the parent");
  return buffer->failed ? INVALID("the call that was to write the buffer failed") : NULL;
}

void buffer_await_disuse(const xrt_buffer *buffer) {
  background_await(buffer->device->client->calls, &buffer->writers);
  background_await(buffer->device->client->calls, &buffer->readers);
}

xrt_error *buffer_fetch(const xrt_buffer *buffer, void *dense) {
  XRT_TRY(buffer_await_contents(buffer));
  if (buffer->remote) return buffer->device->client->ops->download(buffer, dense);
  buffer_read(buffer, dense);
  return NULL;
}

xrt_error *xrt_buffer_to_host(const xrt_buffer *buffer, void *destination, size_t size) {
  if (!buffer) return INVALID("xrt_buffer_to_host: expected a buffer, got NULL");
  if (size < buffer->size)
    return INVALID("xrt_buffer_to_host: expected room for %zu bytes, got %zu", buffer->size, size);
  if (buffer->size == 0) return NULL;
  if (!destination) return INVALID("xrt_buffer_to_host: expected a destination, got NULL");
  return buffer_fetch(buffer, destination);
}

extent strided_extent(const xrt_buffer *buffer) {
  uintptr_t origin = (uintptr_t)buffer->data;
  extent s = {origin, origin + xrt_dtype_size(buffer->dtype)};
  for (size_t i = 0; i < buffer->rank; i++) {
    int64_t reach = buffer->byte_strides[i] * (buffer->dims[i] - 1);
    if (reach < 0)
      s.begin += (uintptr_t)reach;
    else
      s.end += (uintptr_t)reach;
  }
  return s;
}

// Properties

xrt_device *xrt_buffer_device(const xrt_buffer *buffer) { return buffer ? buffer->device : NULL; }

xrt_dtype xrt_buffer_dtype(const xrt_buffer *buffer) { return buffer ? buffer->dtype : 0; }

size_t xrt_buffer_rank(const xrt_buffer *buffer) { return buffer ? buffer->rank : 0; }

const int64_t *xrt_buffer_dims(const xrt_buffer *buffer) { return buffer ? buffer->dims : NULL; }

size_t xrt_buffer_size(const xrt_buffer *buffer) { return buffer ? buffer->size : 0; }

void *xrt_buffer_data(const xrt_buffer *buffer) {
  if (!buffer || buffer->byte_strides) return NULL;
  if (buffer->is_view) return buffer->data;
  return buffer->remote == buffer->device->client->ops->is_remote ? buffer->data : NULL;
}
