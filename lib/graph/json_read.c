// Makes the calls that a JSON text records. The ops check them, as they check any caller's.
#include "graph/json.h"

#include "import/mlir.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <math.h>
#include <string.h>

typedef struct reader {
  xrt_graph *g;
  table ids;
} reader;

typedef struct identity {
  const char *id;
  xrt_node *node;
} identity;

#define REFUSE(r, ...) graph_fail((r)->g, NULL, XRT_INVALID_PROGRAM, __VA_ARGS__)

static const cJSON *member(const cJSON *object, const char *key) {
  return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

// Past 2^53, a number may not be the one that was written.
static bool is_integer(const cJSON *item) {
  return cJSON_IsNumber(item) && fabs(item->valuedouble) < 0x1p53 &&
         item->valuedouble == floor(item->valuedouble);
}

static const char *copy_word(reader *r, const char *word) {
  if (strlen(word) <= PROGRAM_MAX_STRING) return arena_format(r->g->arena, "%s", word);
  graph_fail(r->g, NULL, XRT_UNSUPPORTED, "a string has more than %d bytes", PROGRAM_MAX_STRING);
  return "";
}

static const char *word_of(reader *r, const cJSON *item, const char *what) {
  if (cJSON_IsString(item)) return copy_word(r, item->valuestring);
  if (cJSON_IsBool(item)) return cJSON_IsTrue(item) ? "true" : "false";
  if (is_integer(item)) return arena_format(r->g->arena, "%lld", (long long)item->valuedouble);
  REFUSE(r, "expected %.100s to be a string, a bool or an integer below 2^53", what);
  return "";
}

// Nodes

static bool has_id(const void *known, const void *id) {
  return strcmp(((const identity *)known)->id, id) == 0;
}

static const identity *find(const reader *r, const char *id) {
  return table_find(&r->ids, hash_bytes(0, id, strlen(id)), has_id, id);
}

static void remember(reader *r, const char *id, xrt_node *node) {
  const identity *made = arena_copy(r->g->arena, &(identity){id, node}, sizeof *made);
  table_insert(&r->ids, hash_bytes(0, id, strlen(id)), made);
}

static xrt_node *const *read_nodes(reader *r, const cJSON *list, const char *what, size_t *n) {
  VEC(xrt_node *) nodes = {0};
  if (!cJSON_IsArray(list)) REFUSE(r, "expected \"%s\" to be a list of ids", what);
  for (const cJSON *item = list ? list->child : NULL; item && !graph_is_over(r->g);
       item = item->next) {
    const char *id = word_of(r, item, "an id");
    const identity *known = find(r, id);
    if (!known) REFUSE(r, "\"%s\" names %.100s, and no earlier node has that id", what, id);
    vec_push(r->g->arena, &nodes, known ? known->node : NULL);
  }
  *n = nodes.n;
  return nodes.at;
}

// Constants

static void *allocate(reader *r, size_t size) {
  void *data = arena_try_alloc(&r->g->b.graph->arena, size + 1);
  if (!data && !graph_is_over(r->g)) r->g->b.error = error_out_of_memory();
  return data;
}

static void read_data(reader *r, const cJSON *item, graph_call *made) {
  const char *digits = cJSON_GetStringValue(item);
  size_t length = digits ? strlen(digits) : 0;
  uint8_t *data = allocate(r, length / 4 * 3);
  made->data = data;
  if (!digits || (data && !base64_decode(digits, length, data, &made->size)))
    REFUSE(r, "expected \"data\" to be a string in base64");
}

static scalar read_element(reader *r, const cJSON *item, xrt_dtype dtype) {
  double value = cJSON_IsBool(item) ? cJSON_IsTrue(item) : item->valuedouble;
  scalar bits = scalar_from_double(dtype, value);
  bool fits = dtype_is(dtype, CLASS_FLOAT) ? cJSON_IsNumber(item)
                                           : (is_integer(item) || cJSON_IsBool(item)) &&
                                                 scalar_to_double(dtype, bits) == value;
  if (!fits)
    REFUSE(r, "expected \"values\" to be numbers that %s and JSON both hold",
           xrt_dtype_name(dtype));
  return bits;
}

static void read_values(reader *r, const cJSON *list, const cJSON *type, graph_call *made) {
  xrt_dtype dtype = cJSON_IsString(type) ? dtype_part(graph_dtype_named(type->valuestring)) : 0;
  if (!dtype) return; // the op says so
  if (!cJSON_IsArray(list)) REFUSE(r, "expected \"values\" to be a list");
  size_t width = xrt_dtype_size(dtype);
  char *data = allocate(r, (size_t)cJSON_GetArraySize(list) * width);
  made->data = data;
  for (const cJSON *item = list->child; item && data && !graph_is_over(r->g); item = item->next) {
    scalar_store(dtype, data + made->size, read_element(r, item, dtype));
    made->size += width;
  }
}

// Calls

static attribute read_attribute(reader *r, const cJSON *item) {
  arena *a = r->g->arena;
  attribute made = {copy_word(r, item->string), .is_list = cJSON_IsArray(item)};
  for (const cJSON *each = made.is_list ? item->child : item; each && !graph_is_over(r->g);
       each = made.is_list ? each->next : NULL) {
    const char *word = word_of(r, each, made.name);
    vec_push(a, &made.items, word);
  }
  return made;
}

// A key that is repeated, or out of place, is taken for an attribute, which the op refuses.
static void read_call(reader *r, const cJSON *object) {
  const cJSON *op = member(object, "op"), *id = member(object, "id"), *in = member(object, "in");
  if (!cJSON_IsString(op)) {
    REFUSE(r, "expected an object with a string \"op\"");
    return;
  }
  graph_call made = {.op = op->valuestring};
  const char *name = id ? word_of(r, id, "an id") : NULL;
  if (name && find(r, name)) REFUSE(r, "an earlier node has the id %.100s", name);
  if (in) made.in = read_nodes(r, in, "in", &made.n_in);
  bool is_constant = strcmp(made.op, "constant") == 0;
  const cJSON *data = is_constant ? member(object, "data") : NULL;
  const cJSON *values = is_constant && !data ? member(object, "values") : NULL;
  if (data) read_data(r, data, &made);
  if (values) read_values(r, values, member(object, "dtype"), &made);
  for (const cJSON *item = object->child; item && !graph_is_over(r->g); item = item->next) {
    if (item == op || item == id || item == in || item == data || item == values) continue;
    attribute each = read_attribute(r, item);
    vec_push(r->g->arena, &made.attributes, each);
  }
  xrt_node *node = graph_add(r->g, made);
  if (name) remember(r, name, node);
}

// The file

static bool expect_header(ir_builder *b, const cJSON *root) {
  const char *format = cJSON_GetStringValue(member(root, "format"));
  const cJSON *version = member(root, "version");
  if (!format || strcmp(format, JSON_FORMAT) != 0)
    ir_fail(b, XRT_INVALID_PROGRAM, "this JSON is no graph: expected \"format\" to be \"%s\"",
            JSON_FORMAT);
  else if (!is_integer(version) || version->valuedouble < 1)
    ir_fail(b, XRT_INVALID_PROGRAM, "expected \"version\" to be a positive integer");
  else if (version->valuedouble > JSON_VERSION)
    ir_fail(b, XRT_UNSUPPORTED, "the graph is of version %lld, and this XRT reads up to version %d",
            (long long)version->valuedouble, JSON_VERSION);
  else if (!cJSON_IsArray(member(root, "nodes")) || !cJSON_IsArray(member(root, "results")))
    ir_fail(b, XRT_INVALID_PROGRAM, "expected the lists \"nodes\" and \"results\"");
  else if (cJSON_GetArraySize(root) != 4)
    ir_fail(b, XRT_INVALID_PROGRAM, "expected no keys but format, version, nodes and results");
  return !ir_failed(b);
}

static void read_root(xrt_graph *g, const cJSON *root) {
  if (!expect_header(&g->b, root)) return;
  reader r = {g, {.arena = g->arena}};
  for (const cJSON *item = member(root, "nodes")->child; item && !graph_is_over(g);
       item = item->next)
    read_call(&r, item);
  size_t n;
  xrt_node *const *results = read_nodes(&r, member(root, "results"), "results", &n);
  graph_finish(g, results, n);
}

static size_t skip_blanks(const char *bytes, size_t size, size_t at) {
  while (at < size && bytes[at] && strchr(" \t\r\n", bytes[at])) at++;
  return at;
}

static size_t start_of(const char *bytes, size_t size) {
  return skip_blanks(bytes, size, size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
}

// MLIR's text may start with "{-#", and an export with anything.
bool graph_is_json(const void *bytes, size_t size) {
  const char *source = bytes;
  size_t at = start_of(source, size);
  return at < size && !mlir_is_export(bytes, size) && source[at] == '{' &&
         (at + 1 == size || source[at + 1] != '-');
}

static void refuse_syntax(ir_builder *b, const char *bytes, const char *at) {
  ir_location place = {.line = 1, .column = 1};
  for (const char *c = bytes; c < at && c - bytes < INT32_MAX - 1; c++) {
    place.line += *c == '\n';
    place.column = *c == '\n' ? 1 : place.column + 1;
  }
  b->location = place;
  ir_fail(b, XRT_INVALID_PROGRAM, "the JSON is malformed, cut short or nested too deep (past %d)",
          CJSON_NESTING_LIMIT);
}

void graph_read_json(xrt_graph *g, const char *bytes, size_t size) {
  size_t start = start_of(bytes, size);
  const char *end = bytes;
  errno = 0;
  cJSON *root = cJSON_ParseWithLengthOpts(bytes + start, size - start, &end, false);
  if (root) end = bytes + skip_blanks(bytes, size, (size_t)(end - bytes));
  if (root && end == bytes + size)
    read_root(g, root);
  else if (!root && errno == ENOMEM)
    g->b.error = error_out_of_memory();
  else
    refuse_syntax(&g->b, bytes, end);
  cJSON_Delete(root);
}

xrt_error *graph_import_json(ir_graph *ir, const char *bytes, size_t size,
                             const import_options *options) {
  arena record = arena_scratch(&ir->arena);
  xrt_graph g;
  graph_init(&g, ir, &record, options);
  graph_read_json(&g, bytes, size);
  xrt_error *error = g.b.error;
  g.b.error = NULL;
  graph_free(&g);
  arena_free(&record);
  return error;
}
