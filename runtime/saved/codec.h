// Structs to bytes and back. One function describes a struct, a field a line, and a codec runs it
// either to write or to read. When it writes, it counts the bytes of the fields that are described,
// and fails if a struct has more: so a new field cannot be forgotten.
//
// Errors are sticky. After one, reading gives zeros and empty lists.
#pragma once

#include "runtime/saved/file.h"
#include "runtime/saved/writer.h"

#include <string.h>

typedef struct codec {
  saved_writer *writer; // NULL when it reads
  VEC(uint8_t) written;
  const saved_file *file;
  program_bytes unread;
  size_t items_left; // that lists may yet claim, so that memory stays in step with the section
  arena *arena;      // receives what is read
  size_t described;
  int depth;
  xrt_error *error;
} codec;

codec codec_for_writing(saved_writer *w);
codec codec_for_reading(const saved_file *f, size_t section, arena *a);
// Adds what was described as a section.
XRT_MUST_USE xrt_error *codec_end_writing(codec *c, section_kind kind, uint32_t format,
                                          const char *target);
XRT_MUST_USE xrt_error *codec_end_reading(codec *c);

// Each of these describes one field, with the codec `c`.

// An integer, an enum or a bool.
#define NUMBER(x) codec_number(c, &(x), sizeof(x))
// It may be NULL.
#define STRING(x) codec_string(c, &(x))
// A field that is not saved, and is read as zero.
#define TRANSIENT(x) (c->described += sizeof(x))
// A struct, or anything else for which there is a function `describe(c, &x)`.
#define PART(x, describe)                                                                          \
  do {                                                                                             \
    size_t outer = codec_enter(c);                                                                 \
    if (!c->error) describe(c, &(x));                                                              \
    codec_leave(c, outer, c->writer ? BYTES_OF_FIELDS(x) : 0, #describe);                          \
  } while (0)
// A pointer to `count` of `type`, where `count` has been described.
#define ARRAY(pointer, type, count, describe)                                                      \
  do {                                                                                             \
    size_t before = c->described, length = (count);                                                \
    type *items = codec_room(c, pointer, &length, sizeof(type));                                   \
    for (size_t item = 0; item < length; item++) PART(items[item], describe);                      \
    (pointer) = items;                                                                             \
    c->described = before + sizeof(void *);                                                        \
  } while (0)
// A pointer to one, or NULL.
#define OPTIONAL(pointer, type, describe)                                                          \
  ARRAY(pointer, type, codec_count(c, (pointer) != NULL) > 0, describe)
// A VEC.
#define LIST(v, describe)                                                                          \
  do {                                                                                             \
    (v).n = codec_count(c, (v).n);                                                                 \
    ARRAY((v).at, __typeof__(*(v).at), (v).n, describe);                                           \
    c->described += sizeof(v) - sizeof(void *);                                                    \
  } while (0)

// What the macros rest on

void codec_number(codec *c, void *x, size_t size);
void codec_string(codec *c, const char **x);
size_t codec_count(codec *c, size_t count);
// When reading, new items; if there is no room for them, `*count` becomes 0.
void *codec_room(codec *c, const void *items, size_t *count, size_t item_size);
size_t codec_enter(codec *c);
void codec_leave(codec *c, size_t outer, size_t bytes_of_fields, const char *name);
size_t count_nonzero_bytes(const void *data, size_t size);

// Its size without padding, or 0 where the compiler cannot tell.
#if __has_builtin(__builtin_clear_padding)
#define BYTES_OF_FIELDS(x)                                                                         \
  __extension__({                                                                                  \
    __typeof__(x) ones;                                                                            \
    memset(&ones, 0xFF, sizeof ones);                                                              \
    __builtin_clear_padding(&ones);                                                                \
    count_nonzero_bytes(&ones, sizeof ones);                                                       \
  })
#else
#define BYTES_OF_FIELDS(x) 0
#endif

// For PART. These bytes get a section of their own, and are read where they lie.
void describe_bytes(codec *c, program_bytes *bytes);
static inline void describe_u32(codec *c, uint32_t *x) { NUMBER(*x); }
static inline void describe_i64(codec *c, int64_t *x) { NUMBER(*x); }
static inline void describe_string(codec *c, const char **x) { STRING(*x); }
