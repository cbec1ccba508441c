#include "output.h"

#include "report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const char *path) {
  return FAIL("cannot write %s: %s", path, strerror(errno));
}

static char *draft_for(const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  char *draft;
  int length = asprintf(&draft, "%.*s.%.200s.%d.part", (int)(name - path), path, name, getpid());
  return length < 0 ? NULL : draft;
}

// A rename would replace a link, a pipe or a device, and not write to it.
bool output_open(const char *path, output *out) {
  *out = (output){0};
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return FAIL("cannot write %s: it is not a regular file", path);
  if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode)) out->path = realpath(path, NULL);
  if (!out->path) out->path = strdup(path);
  out->draft = out->path ? draft_for(out->path) : NULL;
  out->stream = out->draft ? fopen(out->draft, "we") : NULL;
  return out->stream || cannot_write(path);
}

bool output_close(output *o) {
  bool is_whole = !ferror(o->stream) || cannot_write(o->path);
  bool is_closed = fclose(o->stream) == 0;
  o->stream = NULL;
  return is_whole && (is_closed || cannot_write(o->path));
}

bool output_end(output *o, bool keep) {
  if (o->stream) fclose(o->stream);
  keep = keep && (rename(o->draft, o->path) == 0 || cannot_write(o->path));
  if (!keep && o->draft) unlink(o->draft);
  free(o->path);
  free(o->draft);
  return keep;
}
