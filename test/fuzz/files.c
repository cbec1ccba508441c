// The targets for files of tensors, and for saved programs.
#include "base/checksum.h"
#include "base/dtype.h"
#include "runtime/saved/file.h"
#include "test/fuzz/fuzz.h"
#include "weights/match.h"

#include <stdlib.h>
#include <string.h>

// Tensors

// Now and then the tensor is bound to a program, which folds or packs it.
static xrt_error *bind(const fuzz_input *in, xrt_buffer *buffer, arena *a) {
  if (!(in->steps & FUZZ_RUN)) return NULL;
  text shape = {.arena = a};
  for (size_t k = 0; k < xrt_buffer_rank(buffer); k++)
    text_add(&shape, "%s\"d%zu\"", k ? "," : "", k);
  const char *graph =
      arena_format(a,
                   "{\"format\":\"xrt-graph\",\"version\":1,\"nodes\":["
                   "{\"id\":0,\"op\":\"parameter\",\"dtype\":\"%s\",\"shape\":[%s]},"
                   "{\"id\":1,\"op\":\"multiply\",\"in\":[0,0]}],\"results\":[1]}",
                   xrt_dtype_name(xrt_buffer_dtype(buffer)), text_string(&shape));
  xrt_compile_options options = {sizeof options, .bound = &buffer, .bound_count = 1};
  char *description;
  XRT_TRY(xrt_explain(in->client, graph, strlen(graph), &options, 0, &description));
  xrt_text_release(description);
  return NULL;
}

static xrt_error *read_npy(const fuzz_input *in, arena *a) {
  xrt_buffer *buffer;
  XRT_TRY(xrt_buffer_from_npy(xrt_client_device(in->client, 0), in->bytes, in->size,
                              in->size % 2 ? XRT_I4 : XRT_BF16, &buffer));
  xrt_error *error = bind(in, buffer, a);
  xrt_buffer_release(buffer);
  return error;
}

static xrt_error *use_array(const fuzz_input *in, const stored_array *array, arena *a) {
  xrt_host_array host = {sizeof host,   array->items, array->dtype,
                         XRT_HOST_COPY, array->rank,  .dims = array->dims};
  xrt_buffer *buffer;
  XRT_TRY(xrt_buffer_from_host(xrt_client_device(in->client, 0), &host, &buffer));
  xrt_error *error = bind(in, buffer, a);
  xrt_buffer_release(buffer);
  return error;
}

static xrt_error *use_weights(const fuzz_input *in, const weights_file *f, arena *a) {
  vec_each (w, f->weights) {
    wanted_argument one = {.file = f, .weight = w};
    XRT_TRY(f->find(f, w, &one.array));
    XRT_TRY(array_settle_type(&one.array, XRT_BF16));
    XRT_TRY(weights_read(&one, a));
    XRT_TRY(use_array(in, &one.array, a));
  }
  wanted_argument wanted[] = {{"params['dense'][0]['w']", .dtype = XRT_F32},
                              {"params['dense'][0].b", .dtype = XRT_BF16},
                              {"w", .dtype = XRT_F32},
                              {NULL, .dtype = XRT_I8}};
  return weights_match(f, 1, wanted, COUNT_OF(wanted), NULL);
}

// The bytes are read where they lie, as the sanitizer does not see the end of a mapped file.
static xrt_error *read_weights(const fuzz_input *in, arena *a) {
  weights_file f = {.path = "weights", .bytes = in->bytes, .size = in->size};
  xrt_error *error = weights_list(&f, a);
  if (!error) error = use_weights(in, &f, a);
  f.bytes = NULL;
  weights_close(&f);
  return error;
}

static xrt_error *in_arena(const fuzz_input *in, xrt_error *(*read)(const fuzz_input *, arena *)) {
  arena a = {0};
  xrt_error *error = read(in, &a);
  arena_free(&a);
  return error;
}

static xrt_error *read_weights_if(const fuzz_input *in, bool wants_zip) {
  bool is_zip = in->size >= 2 && memcmp(in->bytes, "PK", 2) == 0;
  if (is_zip == wants_zip) return in_arena(in, read_weights);
  return error_new(XRT_INVALID_ARGUMENT, "the input is for another target");
}

xrt_error *fuzz_npy(const fuzz_input *in) { return in_arena(in, read_npy); }
xrt_error *fuzz_npz(const fuzz_input *in) { return read_weights_if(in, true); }
xrt_error *fuzz_safetensors(const fuzz_input *in) { return read_weights_if(in, false); }

// Saved programs

// Lays the sections end to end and gives them their checksums, so that a change gets past those.
static void repair(char *file, size_t size) {
  saved_header *header = (saved_header *)file;
  saved_section *sections = (saved_section *)(header + 1);
  if (size < sizeof *header || header->section_count > (size - sizeof *header) / sizeof *sections)
    return;
  size_t table_end = sizeof *header + header->section_count * sizeof *sections, next = table_end;
  for (saved_section *s = sections; s < sections + header->section_count; s++) {
    if (s->size >= size || section_extent(s) > size - next) break;
    s->offset = next;
    memset(file + next + s->size, 0, section_extent(s) - s->size);
    s->checksum = checksum(file + next, s->size);
    next += section_extent(s);
  }
  size_t first = offsetof(saved_header, format);
  header->checksum = checksum(file + first, table_end - first);
}

static xrt_error *load(xrt_client *client, const char *file, size_t size) {
  xrt_executable *e;
  XRT_TRY(xrt_compile(client, file, size, NULL, &e));
  xrt_executable_release(e);
  return NULL;
}

// This platform runs none of a file's code, and so reads its source.
static xrt_error *load_source(const char *file, size_t size) {
  xrt_client_options options = {sizeof options, "reference", .num_threads = 1};
  xrt_client *client;
  XRT_TRY(xrt_client_create(&options, &client));
  xrt_error *error = load(client, file, size);
  xrt_client_release(client);
  return error;
}

// What it loads is never called: no check could make changed machine code safe to run.
xrt_error *fuzz_saved(const fuzz_input *in) {
  if (!is_saved_file(in->bytes, in->size))
    return error_new(XRT_INVALID_ARGUMENT, "the input is for another target");
  char *file = malloc(in->size);
  if (!file) return error_out_of_memory();
  repair(memcpy(file, in->bytes, in->size), in->size);
  xrt_error *error = load(in->client, file, in->size);
  if (!error && (in->steps & (FUZZ_CONVERT | FUZZ_EMIT))) error = load_source(file, in->size);
  free(file);
  return error;
}
