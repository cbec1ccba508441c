#include "runtime/saved/writer.h"

#include "base/checksum.h"
#include "base/draft.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

size_t saved_add(saved_writer *w, section_kind kind, uint32_t format, const char *target,
                 program_bytes contents) {
  saved_section s = {kind, format, .size = contents.size,
                     .checksum = checksum(contents.data, contents.size)};
  snprintf(s.target, sizeof s.target, "%s", target ? target : "");
  for (size_t i = 0; i < w->sections.n; i++)
    if (memcmp(&w->sections.at[i], &s, sizeof s) == 0 &&
        memcmp(w->contents.at[i], contents.data, s.size) == 0)
      return i;
  vec_push(w->arena, &w->sections, s);
  vec_push(w->arena, &w->contents, contents.data);
  return w->sections.n - 1;
}

static program_bytes header_and_table(const saved_writer *w) {
  size_t size = sizeof(saved_header) + w->sections.n * sizeof(saved_section);
  saved_header *h = arena_alloc(w->arena, size);
  *h = (saved_header){.format = CONTAINER_FORMAT,
                      .section_count = (uint32_t)w->sections.n,
                      .size = size,
                      .release = XRT_VERSION};
  memcpy(h->magic, SAVED_MAGIC, sizeof h->magic);
  saved_section *places = (saved_section *)(h + 1);
  for (size_t i = 0; i < w->sections.n; i++) {
    places[i] = w->sections.at[i];
    places[i].offset = h->size;
    h->size += section_extent(&places[i]);
  }
  size_t first = offsetof(saved_header, format);
  h->checksum = checksum((const char *)h + first, size - first);
  return (program_bytes){h, size};
}

// It keeps the permissions of the file that it replaces, if any. Returns 0 or an errno.
static int write_file(const saved_writer *w, const char *path, const struct stat *replaced) {
  static const char zeros[SECTION_ALIGNMENT];
  program_bytes head = header_and_table(w);
  mode_t mode = replaced ? replaced->st_mode & 0777 : 0666;
  draft d = draft_open(path, mode);
  if (replaced && !d.error) fchmod(d.descriptor, mode); // with what the umask has taken away
  draft_write(&d, head.data, head.size);
  for (size_t i = 0; i < w->sections.n; i++) {
    const saved_section *s = &w->sections.at[i];
    draft_write(&d, w->contents.at[i], s->size);
    draft_write(&d, zeros, section_extent(s) - s->size);
  }
  return draft_finish(&d, true);
}

xrt_error *saved_write(saved_writer *w, const char *path) {
  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode))
    return error_new(XRT_UNAVAILABLE, "cannot write %s: it is not a regular file", path);
  char linked[PATH_MAX]; // a symbolic link stays one
  int error = write_file(w, realpath(path, linked) ? linked : path, exists ? &status : NULL);
  return error ? error_new(XRT_UNAVAILABLE, "cannot write %s: %s", path, strerror(error)) : NULL;
}
