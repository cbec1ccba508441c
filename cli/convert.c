// xrt convert: writes a program as a JSON graph or as StableHLO text.
#include "commands.h"
#include "output.h"
#include "report.h"

#include <stdlib.h>

static bool write_whole(const char *path, const char *text) {
  output file;
  bool ok = output_open(path, &file);
  if (ok) fputs(text, file.stream);
  return output_end(&file, ok && output_close(&file));
}

bool command_convert(const options *o) {
  file_contents program;
  if (!read_file(o->program, &program)) return false;
  xrt_graph *graph = NULL;
  char *text = NULL;
  xrt_graph_format format =
      has_extension(o->output, ".json") ? XRT_GRAPH_JSON : XRT_GRAPH_STABLEHLO;
  bool ok = succeeded(xrt_graph_read(file_name(o->program), program.data, program.size, &graph)) &&
            succeeded(xrt_graph_write(graph, format, &text)) && write_whole(o->output, text);
  xrt_text_release(text);
  xrt_graph_release(graph);
  free(program.data);
  return ok;
}
