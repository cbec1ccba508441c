#include "weights/weights.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static xrt_error *cannot_read(void) {
  return error_new(errno == ENOMEM ? XRT_OUT_OF_MEMORY : XRT_UNAVAILABLE, "%s", strerror(errno));
}

static xrt_error *map_file(int descriptor, weights_file *f) {
  struct stat status;
  if (fstat(descriptor, &status) != 0) return cannot_read();
  if (!S_ISREG(status.st_mode))
    return BAD_FILE("expected a file, got a folder, a pipe or a device");
  if (status.st_size == 0) return BAD_FILE("the file is empty");
  void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (bytes == MAP_FAILED) return cannot_read();
  f->bytes = bytes;
  f->size = (size_t)status.st_size;
  return NULL;
}

static bool has_at(const weights_file *f, size_t offset, const char *start) {
  return f->size >= offset + strlen(start) && memcmp(f->bytes + offset, start, strlen(start)) == 0;
}

xrt_error *weights_list(weights_file *f, arena *a) {
  if (has_at(f, 0, "PK\3\4") || has_at(f, 0, "PK\5\6")) return npz_list(f, a);
  if (has_at(f, sizeof(uint64_t), "{")) return safetensors_list(f, a);
  const char *got = has_at(f, 0, "version https://git-lfs") ? "a Git LFS pointer to one"
                    : has_at(f, 1, "NUMPY")                 ? "a .npy file, whose array has no name"
                                                            : "something else";
  return BAD_FILE("expected a .safetensors or .npz file, got %s", got);
}

xrt_error *weights_open(const char *path, arena *a, weights_file *out) {
  *out = (weights_file){.path = path};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  xrt_error *error = descriptor < 0 ? cannot_read() : map_file(descriptor, out);
  if (descriptor >= 0) close(descriptor);
  return error_prefix(error ? error : weights_list(out, a), "%s", path);
}

void weights_close(weights_file *f) {
  if (f->bytes) munmap((void *)f->bytes, f->size);
  cJSON_Delete(f->header);
}
