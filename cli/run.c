// xrt run. Every result is written under a hidden name before any takes its own, so a full disk or
// an interrupt leaves no half-written result.
#include "commands.h"
#include "npy.h"
#include "output.h"
#include "report.h"

#include <limits.h>
#include <stdlib.h>

static bool write_draft(const char *folder, size_t index, const xrt_buffer *result, output *out) {
  char path[PATH_MAX + 32]; // the folder exists, so its path is shorter than PATH_MAX
  snprintf(path, sizeof path, "%s/%zu.npy", folder, index);
  return output_open(path, out) && npy_write(out->stream, result) && output_close(out);
}

static bool write_results(const char *folder, buffer_list results) {
  output *files = calloc(results.count + 1, sizeof *files);
  if (!files) return FAIL("out of memory");
  bool ok = make_folder(folder);
  for (size_t i = 0; ok && i < results.count; i++)
    ok = write_draft(folder, i, results.at[i], &files[i]);
  for (size_t i = 0; i < results.count; i++) ok = output_end(&files[i], ok);
  free(files);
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
