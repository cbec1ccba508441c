#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void check(draft *d, bool succeeded) {
  if (!succeeded && !d->error) d->error = errno;
}

draft draft_open(const char *path, mode_t mode) {
  draft d = {.path = path, .descriptor = -1};
  const char *slash = strrchr(path, '/');
  int folder_length = slash ? (int)(slash + 1 - path) : 0;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (snprintf(d.spare_path, sizeof d.spare_path, "%.*s.xrt-%d-%lx.part", folder_length, path,
               (int)gettid(), (unsigned long)now.tv_nsec) >= (int)sizeof d.spare_path) {
    d.error = ENAMETOOLONG;
    return d;
  }
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%.*s.", folder_length, path);
  // Only through /proc can a nameless file be given a name.
  if (access("/proc/self/fd", X_OK) == 0)
    d.descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (d.descriptor >= 0) return d;
  d.descriptor = open(d.spare_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  d.is_named = d.descriptor >= 0;
  check(&d, d.is_named);
  return d;
}

bool file_may_have(size_t bytes) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

void draft_write(draft *d, const void *data, size_t size) {
  d->size += size;
  if (!d->error && !file_may_have(d->size)) d->error = EFBIG;
  for (size_t done = 0; done < size && !d->error;) {
    ssize_t written = write(d->descriptor, (const char *)data + done, size - done);
    check(d, written >= 0 || errno == EINTR);
    if (written > 0) done += (size_t)written;
  }
}

int draft_finish(draft *d, bool durable) {
  if (!d->error && durable) check(d, fsync(d->descriptor) == 0);
  if (!d->error && !d->is_named) {
    char self[64];
    snprintf(self, sizeof self, "/proc/self/fd/%d", d->descriptor);
    d->is_named = linkat(AT_FDCWD, self, AT_FDCWD, d->spare_path, AT_SYMLINK_FOLLOW) == 0;
    check(d, d->is_named);
  }
  if (d->descriptor >= 0) check(d, close(d->descriptor) == 0);
  if (!d->error) check(d, rename(d->spare_path, d->path) == 0);
  if (d->error && d->is_named) unlink(d->spare_path);
  return d->error;
}
