// A file that is written under a hidden name, and takes its own only when it is whole. Failures are
// reported as report.h says.
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct output {
  char *path, *draft; // the first leads through no symbolic link
  FILE *stream;
} output;

// Call output_end afterwards, whether it succeeds or not.
bool output_open(const char *path, output *out);
// Whether all that was written to the stream has reached the draft.
bool output_close(output *o);
// If `keep`, puts the closed draft in its place, and says whether it could. Otherwise drops it.
bool output_end(output *o, bool keep);
