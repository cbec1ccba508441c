// A file's header, and the tables that its ops refer to by index.
#include "import/bytecode.h"

#include <stdlib.h>
#include <string.h>

// Makes an empty table's room. Each of its `count` items takes at least a byte of `s`.
#define reserve_table(r, s, table, count)                                                          \
  ((table)->at = table_room(r, s, count, sizeof *(table)->at, &(table)->capacity))

static void *table_room(bytecode *r, const span *s, uint64_t count, size_t size, size_t *capacity) {
  if (count > span_size(*s)) bytecode_expected(r, s, "as many items as their count says");
  void *items = bytecode_allocate(r, r->tree, count * size);
  *capacity = items ? count : 0;
  return items;
}

// An op never changes once it has a versioned name, so a file of a later minor version is read for
// as long as it holds nothing new.
static void read_producer(bytecode *r, span *s) {
  static const char prefix[] = "StableHLO_v";
  span start = *s;
  const char *producer = take_text(r, s);
  if (strncmp(producer, prefix, sizeof prefix - 1) != 0) {
    bytecode_fail(r, &start, XRT_UNSUPPORTED,
                  "expected a portable artifact of StableHLO, got other bytecode, from '%.40s'",
                  producer);
    return;
  }
  const char *version = producer + sizeof prefix - 1;
  char *rest = NULL;
  long major = strtol(version, &rest, 10);
  long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
  if (major > VHLO_MAJOR || (major == VHLO_MAJOR && minor > VHLO_MINOR))
    r->newer = arena_format(r->tree, "%.20s", version);
  if (major > VHLO_MAJOR)
    bytecode_fail(r, &start, XRT_UNSUPPORTED, "a new major version is not supported");
}

static void read_header(bytecode *r, span *s) {
  take_bytes(r, s, 4); // the magic number
  span start = *s;
  r->version = take_number(r, s);
  if (r->version > BYTECODE_NEWEST)
    bytecode_fail(r, &start, XRT_UNSUPPORTED,
                  "version %llu of MLIR's bytecode is not supported; XRT reads up to %d",
                  (unsigned long long)r->version, BYTECODE_NEWEST);
  read_producer(r, s);
}

static void find_sections(bytecode *r, span *s, span *sections) {
  static const char *const required[SECTION_COUNT] = {
      [SECTION_STRINGS] = "a section of strings",
      [SECTION_DIALECTS] = "a section of dialects",
      [SECTION_ENTRIES] = "a section of attributes and types",
      [SECTION_ENTRY_SIZES] = "a section with the sizes of attributes and types",
      [SECTION_OPS] = "a section of ops",
      [SECTION_PROPERTIES] = "a section of properties",
  };
  while (s->at != s->end && !r->error) {
    span start = *s;
    int id = 0;
    span section = take_section(r, s, &id);
    if (id >= SECTION_COUNT || sections[id].at)
      bytecode_expected(r, &start, "a new section of a known kind");
    else
      sections[id] = section;
  }
  for (int id = 0; id < SECTION_COUNT; id++) {
    if (sections[id].at) continue;
    if (required[id] && (id != SECTION_PROPERTIES || r->version >= BYTECODE_PROPERTIES))
      bytecode_expected(r, s, required[id]);
    sections[id] = (span){s->at, s->at};
  }
}

// The sizes come first, from the last string's back to the first's.
static void read_strings(bytecode *r, span s) {
  reserve_table(r, &s, &r->strings, take_number(r, &s));
  r->strings.n = r->strings.capacity;
  r->strings_end = (const char *)s.end;
  for (size_t i = r->strings.n; i--;) {
    uint64_t size = take_number(r, &s);
    if (size == 0 || size > span_size(s) || s.end[-1] != 0) {
      bytecode_expected(r, &s, "the size of a string");
      return;
    }
    if (size > PROGRAM_MAX_STRING)
      bytecode_fail(r, &s, XRT_UNSUPPORTED, "a string has more than %d bytes", PROGRAM_MAX_STRING);
    s.end -= size;
    r->strings.at[i] = (const char *)s.end;
  }
  expect_end(r, &s);
}

// From version `since` on, a name has a flag.
static const char *take_name(bytecode *r, span *s, uint64_t since, bool *flag) {
  if (r->version < since) return take_string(r, s);
  uint64_t index = take_flagged(r, s, flag);
  return check_index(r, s, index, r->strings.n, "strings") ? r->strings.at[index] : "";
}

static const char *take_dialect(bytecode *r, span *s) {
  uint64_t index = take_number(r, s);
  return check_index(r, s, index, r->dialects.n, "dialects") ? r->dialects.at[index] : "";
}

static void read_dialects(bytecode *r, span s) {
  for (size_t n = take_count(r, &s); n && bytecode_ok(r); n--) {
    bool has_version = false;
    vec_push(r->tree, &r->dialects, take_name(r, &s, BYTECODE_DIALECT_VERSIONS, &has_version));
    if (has_version) take_section(r, &s, &(int){0});
  }
  if (r->version >= BYTECODE_OPTIONAL_LOCATIONS) take_number(r, &s); // how many names follow
  while (s.at != s.end && bytecode_ok(r)) {
    const char *dialect = take_dialect(r, &s);
    for (size_t n = take_count(r, &s); n && bytecode_ok(r); n--) {
      const char *name = take_name(r, &s, BYTECODE_PROPERTIES, NULL);
      if (r->op_names.n == MLIR_MAX_LIST) bytecode_expected(r, &s, "fewer names of ops");
      vec_push(r->tree, &r->op_names, (bytecode_op_name){.dialect = dialect, .name = name});
    }
  }
}

// Cuts `count` entries from `data`. Their sizes come in runs, each of one dialect.
static size_t cut_entries(bytecode *r, span *sizes, span *data, bytecode_entry *out, size_t count) {
  size_t n = 0;
  while (n < count && !r->error) {
    const char *dialect = take_dialect(r, sizes);
    uint64_t run = take_number(r, sizes);
    if (run > count - n) bytecode_expected(r, sizes, "fewer attributes and types");
    for (; run && !r->error; run--) {
      bool is_encoded = false;
      span bytes = take_bytes(r, data, take_flagged(r, sizes, &is_encoded));
      out[n++] = (bytecode_entry){.bytes = bytes, .dialect = dialect, .is_text = !is_encoded};
    }
  }
  return n;
}

static void read_entries(bytecode *r, span sizes, span data) {
  reserve_table(r, &sizes, &r->attributes, take_number(r, &sizes));
  reserve_table(r, &sizes, &r->types, take_number(r, &sizes));
  r->attributes.n = cut_entries(r, &sizes, &data, r->attributes.at, r->attributes.capacity);
  r->types.n = cut_entries(r, &sizes, &data, r->types.at, r->types.capacity);
  expect_end(r, &sizes);
}

static void read_properties(bytecode *r, span s) {
  if (s.at == s.end) return;
  reserve_table(r, &s, &r->properties, take_number(r, &s));
  r->properties.n = r->properties.capacity;
  vec_each (each, r->properties) *each = take_blob(r, &s);
  expect_end(r, &s);
}

span bytecode_open(bytecode *r, span file) {
  span sections[SECTION_COUNT] = {0};
  read_header(r, &file);
  find_sections(r, &file, sections);
  read_strings(r, sections[SECTION_STRINGS]);
  read_dialects(r, sections[SECTION_DIALECTS]);
  read_entries(r, sections[SECTION_ENTRY_SIZES], sections[SECTION_ENTRIES]);
  read_properties(r, sections[SECTION_PROPERTIES]);
  return sections[SECTION_OPS];
}
