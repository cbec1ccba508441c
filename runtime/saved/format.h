// The container of a saved program: a header, a table of sections, and the sections, each padded
// with zeros to a multiple of SECTION_ALIGNMENT. Numbers are little-endian. A release skips the
// sections whose kind or format it does not know, so this layout is meant never to change.
#pragma once

#include <stdint.h>

#define SAVED_MAGIC "\x89XRT\r\n\x1A\n" // which a transfer as text would change

enum {
  CONTAINER_FORMAT = 1,
  // Raise this with any change to describe.c, to what a field there means, or to frame.h. The full
  // library compiles older code again, and the small runtime refuses it.
  CODE_FORMAT = 2,
  // Every later release must read every one of these.
  SOURCE_FORMAT = 1,
  SECTION_ALIGNMENT = 64,
};

typedef enum section_kind {
  SECTION_BYTES = 1,  // weights, machine code or a program, which other sections refer to by index
  SECTION_SOURCE = 2, // what was compiled, and how
  SECTION_CODE = 3,   // the `program` for one target
} section_kind;

typedef struct saved_header {
  uint8_t magic[8];
  uint64_t checksum; // of the rest of the header, and the table
  uint32_t format, section_count;
  uint64_t size;    // of the file
  char release[32]; // that wrote it
} saved_header;

typedef struct saved_section {
  uint32_t kind, format;
  uint64_t offset, size;
  uint64_t checksum;
  char target[32];
} saved_section;

_Static_assert(sizeof(saved_header) == SECTION_ALIGNMENT &&
                   sizeof(saved_section) == SECTION_ALIGNMENT,
               "the first section needs no padding before it");

// Even an empty section has a line that may be read.
static inline uint64_t section_extent(const saved_section *s) {
  return (s->size / SECTION_ALIGNMENT + 1) * SECTION_ALIGNMENT;
}
