#include "weights/match.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

// A tensor of one of the files.
typedef struct offer {
  const char *path;
  const weights_file *file;
  const weight *weight;
  size_t skipped;        // of the path of the argument that has the best claim to it
  wanted_argument *best; // or NULL
  const wanted_argument *rival;
} offer;

typedef struct matcher {
  arena scratch;
  table offers; // by path
  wanted_argument *arguments;
  const char **paths; // of the arguments
  size_t count;
} matcher;

// Paths

// a['b'][0].c, a.b.0.c and a/b/0/c all become "a/b/0/c/".
static const char *path_of(matcher *m, const char *name) {
  static const char separators[] = "./[]'\"";
  text path = {.arena = &m->scratch};
  for (name += strspn(name, separators); *name; name += strspn(name, separators)) {
    size_t n = strcspn(name, separators);
    text_add(&path, "%.*s/", (int)n, name);
    name += n;
  }
  return text_string(&path);
}

static bool has_path(const void *member, const void *path) {
  return strcmp(((const offer *)member)->path, path) == 0;
}

static uint64_t hash_path(const char *path) { return hash_bytes(0, path, strlen(path)); }

// By position

// 3 for "3", and for "arr_3", which is what numpy.savez calls its fourth array. Else -1.
static long position_named(const char *name) {
  if (strncmp(name, "arr_", 4) == 0) name += 4;
  size_t digits = strspn(name, "0123456789");
  return digits && digits < 10 && !name[digits] ? strtol(name, NULL, 10) : -1;
}

static bool is_positional(const weights_file *f) {
  vec_each (w, f->weights)
    if (position_named(w->name) < 0) return false;
  return true;
}

static xrt_error *give(wanted_argument *argument, const weights_file *f, const weight *w) {
  if (argument->weight)
    return BAD_FILE("%s: '%s' is for the same argument as '%s' of %s", f->path, w->name,
                    argument->weight->name, argument->file->path);
  argument->file = f;
  argument->weight = w;
  return NULL;
}

static xrt_error *match_positions(const matcher *m, const weights_file *f) {
  vec_each (w, f->weights) {
    size_t position = (size_t)position_named(w->name);
    if (position >= m->count)
      return BAD_FILE("%s: '%s' is for argument %zu, but the program takes %zu", f->path, w->name,
                      position, m->count);
    XRT_TRY(give(&m->arguments[position], f, w));
  }
  return NULL;
}

// By name

static xrt_error *add_offers(matcher *m, const weights_file *f) {
  vec_each (w, f->weights) {
    offer made = {.path = path_of(m, w->name), .file = f, .weight = w};
    const offer *same = table_find(&m->offers, hash_path(made.path), has_path, made.path);
    if (same)
      return BAD_FILE("%s: '%s' has the same name as '%s' of %s", f->path, w->name,
                      same->weight->name, same->file->path);
    table_insert(&m->offers, hash_path(made.path), arena_copy(&m->scratch, &made, sizeof made));
  }
  return NULL;
}

// The tensor whose path is the longest ending of this one, or NULL.
static offer *find_ending(const matcher *m, const char *path, size_t *skipped) {
  for (*skipped = 0; *path; path = strchr(path, '/') + 1, ++*skipped) {
    offer *o = table_find(&m->offers, hash_path(path), has_path, path);
    if (o) return o;
  }
  return NULL;
}

// Flax ends the name of a variable with .value, and a checkpoint may not.
static offer *claim(matcher *m, size_t i) {
  const char *name = m->arguments[i].name, *last = name ? strrchr(name, '.') : NULL;
  size_t skipped = 0;
  offer *o = find_ending(m, m->paths[i], &skipped);
  if (!o && last && strcmp(last, ".value") == 0) {
    name = arena_format(&m->scratch, "%.*s", (int)(last - name), name);
    o = find_ending(m, path_of(m, name), &skipped);
  }
  if (!o || (o->best && o->skipped < skipped)) return NULL;
  o->rival = o->best && o->skipped == skipped ? o->best : NULL;
  o->best = &m->arguments[i];
  o->skipped = skipped;
  return o;
}

// A file that leaves out the start of a path stands for the whole tree under that start.
static xrt_error *check_whole_tree(const matcher *m, size_t i, const offer *o) {
  const char *end = m->paths[i];
  for (size_t k = 0; k < o->skipped; k++) end = strchr(end, '/') + 1;
  size_t root = (size_t)(end - m->paths[i]);
  for (size_t k = 0; root && k < m->count; k++) {
    const wanted_argument *other = &m->arguments[k];
    if (!other->weight && !other->is_bound && strncmp(m->paths[k], m->paths[i], root) == 0)
      return BAD_FILE("%s: it has '%s' for the argument %s, but nothing for %s", o->file->path,
                      o->weight->name, o->best->name, other->name);
  }
  return NULL;
}

static xrt_error *match_names(matcher *m) {
  offer **claims = arena_new(&m->scratch, offer *, m->count);
  for (size_t i = 0; i < m->count; i++) claims[i] = claim(m, i);
  for (size_t i = 0; i < m->count; i++) {
    const offer *o = claims[i];
    if (!o || o->best != &m->arguments[i]) claims[i] = NULL;
    if (!claims[i]) continue;
    if (o->rival)
      return BAD_FILE("%s: '%s' could be for the argument %s or for %s: give it more of its path",
                      o->file->path, o->weight->name, o->rival->name, o->best->name);
    XRT_TRY(give(o->best, o->file, o->weight));
  }
  for (size_t i = 0; i < m->count; i++)
    if (claims[i]) XRT_TRY(check_whole_tree(m, i, claims[i]));
  return NULL;
}

// The whole

static xrt_error *check_used(const matcher *m, const weights_file *f) {
  const char *example = NULL;
  for (size_t i = 0; i < m->count; i++) {
    if (m->arguments[i].file == f) return NULL;
    if (!example) example = m->arguments[i].name;
  }
  if (!f->weights.n) return BAD_FILE("%s: the file holds no tensor", f->path);
  if (!example)
    return BAD_FILE("%s: the program does not name its arguments, so expected tensors named by "
                    "position, such as '0' or 'arr_0', got '%s'",
                    f->path, f->weights.at[0].name);
  return BAD_FILE("%s: no tensor, such as '%s', is named for an argument, such as %s", f->path,
                  f->weights.at[0].name, example);
}

static xrt_error *of_weight(xrt_error *error, const wanted_argument *argument) {
  return error_prefix(error, "%s: '%s'", argument->file->path, argument->weight->name);
}

static xrt_error *describe_weight(wanted_argument *argument) {
  XRT_TRY(argument->file->find(argument->file, argument->weight, &argument->array));
  return array_settle_type(&argument->array, argument->dtype);
}

static xrt_error *match(matcher *m, const weights_file *files, size_t file_count) {
  m->paths = arena_new(&m->scratch, const char *, m->count);
  for (size_t i = 0; i < m->count; i++)
    m->paths[i] = m->arguments[i].name ? path_of(m, m->arguments[i].name) : "";
  for (const weights_file *f = files; f < files + file_count; f++)
    XRT_TRY(is_positional(f) ? match_positions(m, f) : add_offers(m, f));
  XRT_TRY(match_names(m));
  for (size_t i = 0; i < file_count; i++) XRT_TRY(check_used(m, &files[i]));
  for (wanted_argument *a = m->arguments; a < m->arguments + m->count; a++) {
    if (a->is_bound) a->weight = NULL;
    if (a->weight) XRT_TRY(of_weight(describe_weight(a), a));
  }
  return NULL;
}

xrt_error *weights_match(const weights_file *files, size_t file_count, wanted_argument *arguments,
                         size_t count, reserve *r) {
  matcher m = {.scratch = {.reserve = r}, .arguments = arguments, .count = count};
  m.offers.arena = &m.scratch;
  xrt_error *error = match(&m, files, file_count);
  arena_free(&m.scratch);
  return error;
}

xrt_error *weights_read(wanted_argument *argument, arena *kept) {
  const weights_file *f = argument->file;
  xrt_error *error = f->fetch ? f->fetch(f, argument->weight, kept, &argument->array) : NULL;
  return of_weight(error ? error : array_normalise(&argument->array, kept), argument);
}
