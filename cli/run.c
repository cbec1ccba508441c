// xrt run. Every result is written under a hidden name before any takes its own, so a full disk or
// an interrupt leaves no half-written result.
#include "commands.h"
#include "npy.h"
#include "report.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

typedef struct result_paths {
  // The folder exists, so its path is shorter than PATH_MAX.
  char draft[PATH_MAX + 64], final[PATH_MAX + 64];
} result_paths;

static result_paths paths_of(const char *folder, size_t result) {
  result_paths p;
  snprintf(p.draft, sizeof p.draft, "%s/.%zu.%d.part", folder, result, (int)getpid());
  snprintf(p.final, sizeof p.final, "%s/%zu.npy", folder, result);
  return p;
}

static bool cannot_write(const result_paths *p) {
  return FAIL("cannot write %s: %s", p->final, strerror(errno));
}

static bool write_draft(const result_paths *p, const xrt_buffer *buffer) {
  FILE *stream = fopen(p->draft, "wb");
  if (!stream) return cannot_write(p);
  bool ok = npy_write(stream, buffer) && (!ferror(stream) || cannot_write(p));
  if (fclose(stream) != 0 && ok) return cannot_write(p);
  return ok;
}

static bool write_results(const char *folder, buffer_list results) {
  if (!make_folder(folder)) return false;
  bool ok = true;
  for (size_t i = 0; ok && i < results.count; i++) {
    result_paths p = paths_of(folder, i);
    ok = write_draft(&p, results.at[i]);
  }
  for (size_t i = 0; i < results.count; i++) {
    result_paths p = paths_of(folder, i);
    ok = ok && (rename(p.draft, p.final) == 0 || cannot_write(&p));
    if (!ok) unlink(p.draft);
  }
  return ok;
}

bool command_run(job *j) {
  buffer_list arguments = {0}, results = {0};
  bool ok = job_compile(j) && job_read_inputs(j, &arguments) &&
            buffers_create(xrt_executable_result_count(j->executable), &results) &&
            job_call(j, arguments, results) && write_results(j->options->output, results);
  buffers_release(&arguments);
  buffers_release(&results);
  return ok;
}
