// A number takes seven bits a byte, the low ones first.
#include "runtime/saved/codec.h"

enum { DEEPEST = 512, MORE = 0x80 }; // each nested block of steps is two parts deeper

static void fail(codec *c, xrt_error *error) {
  if (c->error)
    xrt_error_release(error);
  else
    c->error = error;
}

static void malformed(codec *c) { fail(c, saved_damage("a section is malformed")); }

codec codec_for_writing(saved_writer *w) { return (codec){.writer = w, .arena = w->arena}; }

codec codec_for_reading(const saved_file *f, size_t section, arena *a) {
  codec c = {.file = f, .arena = a};
  c.error = saved_read(f, section, &c.unread);
  c.items_left = 2 * c.unread.size;
  return c;
}

xrt_error *codec_end_writing(codec *c, section_kind kind, uint32_t format, const char *target) {
  if (!c->error)
    saved_add(c->writer, kind, format, target, (program_bytes){c->written.at, c->written.n});
  return c->error;
}

xrt_error *codec_end_reading(codec *c) {
  if (c->unread.size) malformed(c);
  return c->error;
}

// Numbers and strings

static uint8_t transfer_byte(codec *c, uint8_t byte) {
  if (c->writer) {
    vec_push(c->arena, &c->written, byte);
    return byte;
  }
  if (!c->error && c->unread.size == 0) malformed(c);
  if (c->error) return 0;
  const uint8_t *next = c->unread.data;
  c->unread = (program_bytes){next + 1, c->unread.size - 1};
  return *next;
}

static uint64_t transfer(codec *c, uint64_t x) {
  uint64_t whole = 0;
  for (int shift = 0; shift < 64; shift += 7, x >>= 7) {
    uint8_t byte = transfer_byte(c, (uint8_t)(x % MORE | (x >= MORE ? MORE : 0)));
    whole |= (uint64_t)(byte % MORE) << shift;
    if (byte < MORE) break;
  }
  return whole;
}

void codec_number(codec *c, void *x, size_t size) {
  uint64_t wide = 0;
  memcpy(&wide, x, size);
  wide = transfer(c, wide);
  memcpy(x, &wide, size);
  c->described += size;
}

// Every item takes a byte at least.
size_t codec_count(codec *c, size_t count) {
  count = transfer(c, count);
  if (!c->writer && count > c->unread.size + 1) malformed(c);
  return c->error && !c->writer ? 0 : count;
}

void *codec_room(codec *c, const void *items, size_t *count, size_t item_size) {
  if (c->writer) return (void *)items;
  if (*count > c->unread.size + 1 || *count > c->items_left) malformed(c);
  if (!c->error) c->items_left -= *count;
  void *room = c->error || !*count ? NULL : arena_try_alloc(c->arena, *count * item_size);
  if (*count && !room) fail(c, error_out_of_memory());
  if (!room) *count = 0;
  return room;
}

void codec_string(codec *c, const char **x) {
  size_t size = codec_count(c, *x ? strlen(*x) + 1 : 0);
  char *string = codec_room(c, *x, &size, 1);
  for (size_t i = 0; i + 1 < size; i++) {
    uint8_t byte = transfer_byte(c, (uint8_t)string[i]);
    if (!c->writer) string[i] = (char)byte;
  }
  *x = string;
  c->described += sizeof *x;
}

void describe_bytes(codec *c, program_bytes *bytes) {
  size_t section =
      c->writer && bytes->data ? 1 + saved_add(c->writer, SECTION_BYTES, 1, NULL, *bytes) : 0;
  section = transfer(c, section);
  if (!section)
    bytes->size = transfer(c, bytes->size);
  else if (!c->writer && !c->error)
    c->error = saved_read(c->file, section - 1, bytes);
  c->described += sizeof *bytes;
}

// Structs

size_t codec_enter(codec *c) {
  size_t outer = c->described;
  c->described = 0;
  if (++c->depth > DEEPEST) malformed(c);
  return outer;
}

void codec_leave(codec *c, size_t outer, size_t bytes_of_fields, const char *name) {
  if (bytes_of_fields && c->described != bytes_of_fields && !c->error)
    c->error = error_new(XRT_INTERNAL, "%s covers %zu bytes of a struct whose fields have %zu",
                         name, c->described, bytes_of_fields);
  c->described += outer;
  c->depth--;
}

size_t count_nonzero_bytes(const void *data, size_t size) {
  size_t count = 0;
  for (size_t i = 0; i < size; i++) count += ((const char *)data)[i] != 0;
  return count;
}
