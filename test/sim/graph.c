// Stream capture and graphs. A graph is the work of a stream, kept to be submitted again.
#include <stdlib.h>

#include "driver.h"

enum { MODE_GLOBAL, MODE_THREAD, MODE_RELAXED };
enum { TOPOLOGY_CHANGED = 2, NODE_TYPE_CHANGED = 3 };

CUresult spoil_capture(Graph *graph, CUresult result) {
  graph->spoiled = true;
  return refuse(result, "not allowed during a capture");
}

CUresult outside_capture(void) {
  for (Stream *stream = streams; stream; stream = stream->next) {
    Graph *graph = stream->capture;
    if (!graph || graph->mode == MODE_RELAXED) continue;
    if (graph->mode == MODE_GLOBAL || pthread_equal(graph->thread, pthread_self()))
      return spoil_capture(graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  return CUDA_SUCCESS;
}

static void clear_nodes(Graph *graph) {
  for (size_t i = 0; i < graph->node_count; i++) release_work(&graph->nodes[i]);
  free(graph->nodes);
  graph->nodes = NULL;
  graph->node_count = 0;
}

static void copy_nodes(Graph *to, const Graph *from) {
  for (size_t i = 0; i < from->node_count; i++)
    *APPEND(to->nodes, to->node_count) = copy_work(&from->nodes[i]);
}

static CUresult destroy(HandleKind kind, Graph *graph) {
  TRY(handle_check(kind, graph));
  handle_remove(graph);
  clear_nodes(graph);
  free(graph);
  driver.count.live_graphs--;
  return CUDA_SUCCESS;
}

// Capture

CUresult cuStreamBeginCapture_v2(Stream *stream, unsigned mode) {
  ENTER(NEEDS_CONTEXT);
  if ((uintptr_t)stream < 2)
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
  TRY(handle_check(STREAM, stream));
  if (mode > MODE_RELAXED) return refuse(CUDA_ERROR_INVALID_VALUE, "an unknown mode");
  if (stream->capture) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
  stream->capture = zeroed(sizeof(Graph));
  *stream->capture = (Graph){.origin = stream, .thread = pthread_self(), .mode = mode};
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(Stream *stream, Graph **out) {
  ENTER(NEEDS_CONTEXT);
  *out = NULL;
  TRY(handle_check(STREAM, stream));
  Graph *graph = stream->capture;
  if (!graph || graph->origin != stream ||
      (graph->mode != MODE_RELAXED && !pthread_equal(graph->thread, pthread_self())))
    return refuse(CUDA_ERROR_ILLEGAL_STATE, "this thread began no capture on this stream");
  for (Stream *other = streams; other; other = other->next)
    if (other->capture == graph) other->capture = NULL;
  handle_add(GRAPH, graph);
  driver.count.live_graphs++;
  if (graph->spoiled) {
    destroy(GRAPH, graph);
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  *out = graph;
  return CUDA_SUCCESS;
}

// Graphs

CUresult cuGraphDestroy(Graph *graph) {
  ENTER(NEEDS_INIT);
  return destroy(GRAPH, graph);
}

CUresult cuGraphExecDestroy(Graph *graph) {
  ENTER(NEEDS_INIT);
  return destroy(GRAPH_EXEC, graph);
}

CUresult cuGraphInstantiateWithFlags(Graph **out, Graph *graph, unsigned long long flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(GRAPH, graph));
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "flags are not simulated");
  *out = zeroed(sizeof **out);
  copy_nodes(*out, graph);
  handle_add(GRAPH_EXEC, *out);
  driver.count.live_graphs++;
  driver.count.graph_instantiations++;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(Graph *graph, Stream *stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(GRAPH_EXEC, graph));
  TRY(resolve_stream(&stream));
  if (stream->capture) return spoil_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  for (size_t i = 0; i < graph->node_count; i++) {
    const Kernel *kernel = graph->nodes[i].launch.kernel;
    if (kernel && !kernel->module->loaded)
      return refuse(CUDA_ERROR_INVALID_HANDLE, "the module of kernel %s is unloaded", kernel->name);
  }
  for (size_t i = 0; i < graph->node_count; i++) submit(stream, &graph->nodes[i]);
  driver.count.graph_launches++;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate_v2(Graph *graph, Graph *from, UpdateResult *result) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(GRAPH_EXEC, graph));
  TRY(handle_check(GRAPH, from));
  *result = (UpdateResult){.result = graph->node_count == from->node_count ? 0 : TOPOLOGY_CHANGED};
  for (size_t i = 0; !result->result && i < graph->node_count; i++)
    if (graph->nodes[i].run != from->nodes[i].run) result->result = NODE_TYPE_CHANGED;
  if (result->result) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  clear_nodes(graph);
  copy_nodes(graph, from);
  driver.count.graph_updates++;
  return CUDA_SUCCESS;
}
