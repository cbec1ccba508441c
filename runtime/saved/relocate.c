#include "runtime/saved/relocate.h"

#include "runtime/saved/file.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096 }; // the least that a mapping is aligned to

// Patching one place

static bool fits_signed(int64_t x, int bits) {
  return x >= -(INT64_C(1) << (bits - 1)) && x < INT64_C(1) << (bits - 1);
}

static bool store(char *place, int64_t value, size_t size) {
  memcpy(place, &value, size);
  return size == sizeof value || fits_signed(value, (int)size * 8);
}

#if defined(__aarch64__)
enum { MACHINE = EM_AARCH64 };

static bool set_field(char *place, int first_bit, int bits, uint64_t value) {
  uint32_t instruction, mask = ((1U << bits) - 1) << first_bit;
  memcpy(&instruction, place, sizeof instruction);
  instruction = (instruction & ~mask) | ((uint32_t)value << first_bit & mask);
  memcpy(place, &instruction, sizeof instruction);
  return true;
}

// ADR and ADRP keep their two lowest bits apart from the rest.
static bool set_adr(char *place, int64_t value) {
  return fits_signed(value, 21) && set_field(place, 29, 2, (uint64_t)value) &&
         set_field(place, 5, 19, (uint64_t)value >> 2);
}

// A load scales its offset by the size of what it loads.
static bool set_page_offset(char *place, uintptr_t target, unsigned scale) {
  return target % scale == 0 && set_field(place, 10, 12, target % 4096 / scale);
}

static bool patch(uint32_t type, char *place, uintptr_t target) {
  int64_t distance = (int64_t)(target - (uintptr_t)place);
  switch (type) {
  case R_AARCH64_ABS64: return store(place, (int64_t)target, 8);
  case R_AARCH64_PREL64: return store(place, distance, 8);
  case R_AARCH64_PREL32: return store(place, distance, 4);
  case R_AARCH64_ADR_PREL_LO21: return set_adr(place, distance);
  case R_AARCH64_ADR_PREL_PG_HI21:
    return set_adr(place, (int64_t)(target / 4096 - (uintptr_t)place / 4096));
  case R_AARCH64_ADD_ABS_LO12_NC:
  case R_AARCH64_LDST8_ABS_LO12_NC: return set_page_offset(place, target, 1);
  case R_AARCH64_LDST16_ABS_LO12_NC: return set_page_offset(place, target, 2);
  case R_AARCH64_LDST32_ABS_LO12_NC: return set_page_offset(place, target, 4);
  case R_AARCH64_LDST64_ABS_LO12_NC: return set_page_offset(place, target, 8);
  case R_AARCH64_LDST128_ABS_LO12_NC: return set_page_offset(place, target, 16);
  case R_AARCH64_CALL26:
  case R_AARCH64_JUMP26:
    return fits_signed(distance, 28) && set_field(place, 0, 26, (uint64_t)distance >> 2);
  default: return false;
  }
}
#else
enum { MACHINE = EM_X86_64 };

static bool patch(uint32_t type, char *place, uintptr_t target) {
  int64_t distance = (int64_t)(target - (uintptr_t)place);
  switch (type) {
  case R_X86_64_64: return store(place, (int64_t)target, 8);
  case R_X86_64_PC64: return store(place, distance, 8);
  case R_X86_64_PC32:
  case R_X86_64_PLT32: return store(place, distance, 4);
  default: return false;
  }
}
#endif

// One object

typedef struct object {
  const char *bytes;
  const Elf64_Shdr *sections;
  size_t section_count;
  size_t *offsets; // of each section in the image, or 0 if it is not loaded
} object;

static xrt_error *malformed(void) { return saved_damage("its machine code is malformed"); }

static const void *contents(const object *o, size_t section) {
  return o->bytes + o->sections[section].sh_offset;
}

// How many entries of that size a section has.
static size_t count_in(const object *o, size_t section, size_t entry_size) {
  return o->sections[section].sh_size / entry_size;
}

static bool links_to(const object *o, const Elf64_Shdr *s, uint32_t type) {
  return s->sh_link < o->section_count && o->sections[s->sh_link].sh_type == type;
}

// Whether it lies in the object, and names only such sections as its kind needs.
static bool is_sound(const object *o, const Elf64_Shdr *s, size_t size) {
  if (s->sh_type == SHT_NOBITS) return s->sh_size <= size;
  if (s->sh_offset > size || s->sh_size > size - s->sh_offset) return false;
  bool is_aligned = s->sh_offset % sizeof(uint64_t) == 0;
  switch (s->sh_type) {
  case SHT_STRTAB: return s->sh_size && !o->bytes[s->sh_offset + s->sh_size - 1];
  case SHT_SYMTAB: return is_aligned && links_to(o, s, SHT_STRTAB);
  case SHT_RELA: return is_aligned && links_to(o, s, SHT_SYMTAB) && s->sh_info < o->section_count;
  default: return true;
  }
}

// Appends its sections to an image of `*size` bytes. The caller frees `out->offsets`.
static xrt_error *place_object(program_bytes bytes, size_t *size, object *out) {
  const Elf64_Ehdr *file = bytes.data;
  if (!file || bytes.size < sizeof *file || memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
      file->e_machine != MACHINE || file->e_shoff > bytes.size ||
      file->e_shoff % sizeof(uint64_t) ||
      file->e_shnum > (bytes.size - file->e_shoff) / sizeof(Elf64_Shdr))
    return malformed();
  *out = (object){bytes.data, (const Elf64_Shdr *)((const char *)file + file->e_shoff),
                  file->e_shnum, calloc(file->e_shnum + 1U, sizeof(size_t))};
  if (!out->offsets) return error_out_of_memory();
  for (size_t i = 0; i < out->section_count; i++) {
    const Elf64_Shdr *s = &out->sections[i];
    if (!is_sound(out, s, bytes.size) || s->sh_addralign > PAGE_BYTES) return malformed();
    if (!(s->sh_flags & SHF_ALLOC)) continue;
    size_t alignment = s->sh_addralign > SECTION_ALIGNMENT ? s->sh_addralign : SECTION_ALIGNMENT;
    out->offsets[i] = (*size + alignment - 1) / alignment * alignment;
    *size = out->offsets[i] + s->sh_size;
  }
  return NULL;
}

// NULL if it lies in nothing that is loaded.
static char *address_of(const object *o, char *image, const Elf64_Sym *symbol) {
  size_t home = symbol->st_shndx;
  bool loaded =
      home < o->section_count && o->offsets[home] && symbol->st_value <= o->sections[home].sh_size;
  return loaded ? image + o->offsets[home] + symbol->st_value : NULL;
}

static const char *name_of(const object *o, size_t symbols, const Elf64_Sym *symbol) {
  size_t names = o->sections[symbols].sh_link;
  if (symbol->st_name >= o->sections[names].sh_size) return "";
  return (const char *)contents(o, names) + symbol->st_name;
}

static xrt_error *apply_relocations(const object *o, size_t section, char *image) {
  const Elf64_Shdr *s = &o->sections[section];
  if (!o->offsets[s->sh_info]) return NULL;
  const Elf64_Sym *symbols = contents(o, s->sh_link);
  const Elf64_Rela *first = contents(o, section);
  for (const Elf64_Rela *r = first; r < first + count_in(o, section, sizeof *r); r++) {
    if (ELF64_R_SYM(r->r_info) >= count_in(o, s->sh_link, sizeof *symbols) ||
        r->r_offset >= o->sections[s->sh_info].sh_size)
      return malformed();
    const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(r->r_info)];
    const char *target = address_of(o, image, symbol);
    if (!target)
      return error_new(XRT_INVALID_PROGRAM, "its machine code needs the outside symbol '%.100s'",
                       name_of(o, s->sh_link, symbol));
    if (!patch(ELF64_R_TYPE(r->r_info), image + o->offsets[s->sh_info] + r->r_offset,
               (uintptr_t)target + (uintptr_t)r->r_addend))
      return error_new(XRT_INVALID_PROGRAM,
                       "cannot apply a relocation of type %u to its machine code",
                       (unsigned)ELF64_R_TYPE(r->r_info));
  }
  return NULL;
}

static void find_stages(const object *o, size_t section, char *image, size_t count, variant *v) {
  static const char prefix[] = "stage";
  const Elf64_Sym *first = contents(o, section);
  for (const Elf64_Sym *s = first; s < first + count_in(o, section, sizeof *s); s++) {
    const char *name = name_of(o, section, s);
    if (ELF64_ST_TYPE(s->st_info) != STT_FUNC || strncmp(name, prefix, strlen(prefix)) != 0)
      continue;
    char *address = address_of(o, image, s), *rest;
    size_t index = strtoul(name + strlen(prefix), &rest, 10);
    if (index < count && !*rest) memcpy(&v->functions[index], &address, sizeof address);
  }
}

static xrt_error *load_object(const object *o, char *image, size_t count, variant *v) {
  for (size_t i = 0; i < o->section_count; i++)
    if (o->offsets[i] && o->sections[i].sh_type != SHT_NOBITS)
      memcpy(image + o->offsets[i], contents(o, i), o->sections[i].sh_size);
  for (size_t i = 0; i < o->section_count; i++) {
    if (o->sections[i].sh_type == SHT_RELA) XRT_TRY(apply_relocations(o, i, image));
    if (o->sections[i].sh_type == SHT_SYMTAB) find_stages(o, i, image, count, v);
  }
  return NULL;
}

// The image: one mapping that starts with its own size, and is never writable and executable at
// once

static void unmap_image(void *image) { munmap(image, *(const size_t *)image); }

static xrt_error *load_objects(const program_code *code, object *objects, size_t count,
                               variant *v) {
  size_t size = sizeof size;
  for (size_t i = 0; i < code->objects.n; i++)
    XRT_TRY(place_object(code->objects.at[i], &size, &objects[i]));
  size += sizeof(uint64_t); // a patch that starts in the last section stays in the image
  char *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (image == MAP_FAILED) return error_out_of_memory();
  v->code = memcpy(image, &size, sizeof size);
  v->free_code = unmap_image;
  for (size_t i = 0; i < code->objects.n; i++) XRT_TRY(load_object(&objects[i], image, count, v));
  __builtin___clear_cache(image, image + size);
  if (mprotect(image, size, PROT_READ | PROT_EXEC) == 0) return NULL;
  return error_new(XRT_UNAVAILABLE, "cannot make the code executable: %s", strerror(errno));
}

xrt_error *relocate_code(const program_code *code, size_t count, variant *v) {
  object *objects = calloc(code->objects.n + 1, sizeof *objects);
  if (!objects) return error_out_of_memory();
  xrt_error *error = load_objects(code, objects, count, v);
  for (size_t i = 0; i < code->objects.n; i++) free(objects[i].offsets);
  free(objects);
  for (size_t i = 0; !error && i < count; i++)
    if (!v->functions[i]) error = malformed();
  return error;
}
