// The directives of a PTX module: its variables, its kernels and their scopes.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "parser.h"

enum { MAX_STATIC_SHARED = 48 << 10, MAX_CONST = 64 << 10, MAX_LOCAL = 512 << 10 };
enum { MAX_SLOTS = 1 << 20, MAX_SCOPES = 16 };

static size_t round_up(size_t size, size_t align) { return (size + align - 1) / align * align; }

static char *copy_text(Text text) {
  return memcpy(zeroed(text.length + 1), text.start, text.length);
}

static Text without_dot(Text text) {
  return *text.start == '.' ? (Text){text.start + 1, text.length - 1} : (Text){"", 0};
}

// Symbols

const Symbol *find_symbol(const Parser *p, Text name, int *index) {
  Text stem = name;
  while (stem.length && isdigit((unsigned char)stem.start[stem.length - 1])) stem.length--;
  long number = stem.length < name.length ? strtol(name.start + stem.length, NULL, 10) : -1;
  for (size_t i = p->symbol_count; i--;) {
    const Symbol *symbol = &p->symbols[i];
    if (!text_equal(symbol->name, symbol->count ? stem : name)) continue;
    if (symbol->count && (number < 0 || number >= symbol->count)) continue;
    *index = symbol->count ? (int)number : 0;
    return symbol;
  }
  return NULL;
}

static void declare(Parser *p, Symbol symbol) {
  symbol.id = p->next_id++;
  *APPEND(p->symbols, p->symbol_count) = symbol;
}

// A kernel gets room for a shared variable when it first names it. The address is aligned as
// declared, and no better.
uint64_t address_of(Parser *p, const Symbol *symbol) {
  if (symbol->space != W_shared) return symbol->value;
  Kernel *k = p->kernel;
  if (!k) reject(p, "a shared variable has no address here");
  for (size_t i = 0; i < k->region_count; i++)
    if (k->regions[i].variable == symbol->id || (k->regions[i].dynamic && symbol->external))
      return k->regions[i].address;
  Region region = {.variable = symbol->id, .dynamic = symbol->external, .size = symbol->size};
  region.address = ((k->region_count + 1) << REGION_SHIFT) + (1 << 18) + symbol->align;
  region.offset = round_up(k->shared_bytes, 16);
  if (!region.dynamic) k->shared_bytes = region.offset + region.size;
  if (k->shared_bytes > MAX_STATIC_SHARED)
    reject(p, "%zu bytes of static shared memory are over the limit", k->shared_bytes);
  *APPEND(k->regions, k->region_count) = region;
  return region.address;
}

// Declarations

static Type read_type(Parser *p) {
  Type type = find_type(without_dot(p->token));
  if (type == TYPE_COUNT) reject(p, "expected a type, found '%.*s'", TEXT(p->token));
  advance(p);
  return type;
}

static Text read_name(Parser *p) {
  char first = *p->token.start;
  bool dotted = memchr(p->token.start, '.', p->token.length);
  if (dotted || (!isalpha((unsigned char)first) && first != '_' && first != '$' && first != '%'))
    reject(p, "expected a name, found '%.*s'", TEXT(p->token));
  return advance(p);
}

static void read_registers(Parser *p) {
  int bits = type_bits[read_type(p)];
  do {
    Symbol symbol = {.name = read_name(p), .bits = bits, .value = p->kernel->slot_count};
    if (accept(p, "<")) {
      uint64_t count = read_number(p, T_u32);
      if (count + symbol.value > MAX_SLOTS) reject(p, "too many registers");
      symbol.count = (int)count;
      expect(p, ">");
    }
    p->kernel->slot_count += symbol.count ? symbol.count : 1;
    declare(p, symbol);
  } while (accept(p, ","));
  expect(p, ";");
}

static Symbol read_variable(Parser *p, Word space, Type *type) {
  Symbol symbol = {.space = space};
  if (accept(p, ".align")) symbol.align = read_number(p, T_u16);
  *type = read_type(p);
  if (*type == T_pred) reject(p, "a predicate cannot be in memory");
  symbol.size = type_bits[*type] / 8;
  if (!symbol.align) symbol.align = symbol.size;
  if (accept(p, ".ptr")) {
    accept(p, ".global");
    if (accept(p, ".align")) read_number(p, T_u32);
  }
  symbol.name = read_name(p);
  if (accept(p, "[")) {
    symbol.size *= at_number(p) ? read_number(p, T_u32) : 0;
    expect(p, "]");
  }
  return symbol;
}

static uint64_t read_initial_value(Parser *p, Type type) {
  if (at_number(p)) return read_number(p, type);
  bool generic = accept(p, "generic");
  if (generic) expect(p, "(");
  int index;
  const Symbol *symbol = find_symbol(p, p->token, &index);
  if (!symbol) reject(p, "'%.*s' is not declared", TEXT(p->token));
  advance(p);
  if (generic) expect(p, ")");
  return address_of(p, symbol) + (accept(p, "+") ? read_number(p, T_u64) : 0);
}

static void read_initialiser(Parser *p, Type type, Allocation *allocation) {
  bool list = accept(p, "{");
  size_t at = 0, size = type_bits[type] / 8;
  do {
    uint64_t value = read_initial_value(p, type);
    if (at + size > allocation->size) reject(p, "too many initial values");
    memcpy(allocation->bytes + at, &value, size);
    at += size;
  } while (list && accept(p, ","));
  if (list) expect(p, "}");
}

static CUdeviceptr place_global(Parser *p, const Symbol *symbol) {
  if (symbol->space == W_const && (p->const_bytes += symbol->size) > MAX_CONST)
    reject(p, "%zu bytes of constant memory are over the limit", p->const_bytes);
  CUdeviceptr address = heap_reserve(symbol->size, SLOT_MODULE);
  if (!address) reject(p, "out of device memory");
  *APPEND(p->module->globals, p->module->global_count) = address;
  Allocation *allocation = heap_slot(address);
  if (!heap_map(allocation)) reject(p, "out of device memory");
  memset(allocation->written, 1, symbol->size);
  allocation->of_module = true;
  allocation->read_only = symbol->space == W_const;
  return address;
}

static bool accept_variable(Parser *p, bool external) {
  Word space = find_word(without_dot(p->token));
  if (space != W_global && space != W_const && space != W_shared &&
      (space != W_local || !p->kernel))
    return false;
  advance(p);
  Type type;
  Symbol symbol = read_variable(p, space, &type);
  symbol.external = external;
  if (space == W_local) {
    symbol.value = round_up(p->kernel->local_bytes, symbol.align);
    p->kernel->local_bytes = symbol.value + symbol.size;
    if (p->kernel->local_bytes > MAX_LOCAL) reject(p, "too much local memory");
  } else if (space != W_shared) {
    if (external) reject(p, "nothing defines '%.*s'", TEXT(symbol.name));
    symbol.value = place_global(p, &symbol);
    if (accept(p, "=")) read_initialiser(p, type, heap_slot(symbol.value));
  }
  declare(p, symbol);
  expect(p, ";");
  return true;
}

static bool accept_pragma(Parser *p) {
  if (!accept(p, ".pragma")) return false;
  while (p->token.length && !accept(p, ";")) advance(p);
  return true;
}

// Kernels

static void read_parameters(Parser *p) {
  Kernel *k = p->kernel;
  if (!accept(p, "(") || accept(p, ")")) return;
  do {
    expect(p, ".param");
    Type type;
    Symbol symbol = read_variable(p, W_param, &type);
    symbol.value = round_up(k->parameter_bytes, symbol.align);
    k->parameter_bytes = symbol.value + symbol.size;
    *APPEND(k->parameters, k->parameter_count) = (Parameter){symbol.value, symbol.size};
    declare(p, symbol);
  } while (accept(p, ","));
  expect(p, ")");
  if (k->parameter_bytes > (p->module->version >= 81 ? 32764 : 4096))
    reject(p, "%zu bytes of parameters are over the limit", k->parameter_bytes);
}

static void read_extents(Parser *p, unsigned extents[3]) {
  for (int i = 0; i < 3; i++) extents[i] = !i || accept(p, ",") ? read_number(p, T_u32) : 1;
}

static void read_tuning(Parser *p) {
  for (unsigned extents[3];;) {
    if (accept(p, ".maxntid")) {
      read_extents(p, extents);
      p->kernel->max_threads = extents[0] * extents[1] * extents[2];
    } else if (accept(p, ".reqntid")) {
      read_extents(p, p->kernel->required_block);
    } else if (accept(p, ".minnctapersm") || accept(p, ".maxnreg")) {
      read_number(p, T_u32);
    } else if (!accept_pragma(p)) {
      return;
    }
  }
}

static bool accept_label(Parser *p) {
  if (*p->rest != ':') return false;
  *APPEND(p->labels, p->label_count) = (Label){read_name(p), p->kernel->code_count};
  expect(p, ":");
  return true;
}

static void read_scope(Parser *p, int depth) {
  if (depth > MAX_SCOPES) reject(p, "scopes are nested too deeply");
  size_t outer = p->symbol_count;
  expect(p, "{");
  while (!accept(p, "}")) {
    if (text_is(p->token, "{"))
      read_scope(p, depth + 1);
    else if (accept(p, ".reg"))
      read_registers(p);
    else if (!accept_variable(p, false) && !accept_pragma(p) && !accept_label(p))
      decode_instruction(p);
  }
  p->symbol_count = outer;
}

static void resolve_jumps(Parser *p) {
  for (const Label *jump = p->jumps; jump < p->jumps + p->jump_count; jump++) {
    size_t i = 0;
    while (i < p->label_count && !text_equal(p->labels[i].name, jump->name)) i++;
    if (i == p->label_count) reject(p, "there is no label '%.*s'", TEXT(jump->name));
    p->kernel->code[jump->at].offset = (int64_t)p->labels[i].at;
  }
  p->label_count = p->jump_count = 0;
}

static void read_kernel(Parser *p) {
  Module *module = p->module;
  Text name = read_name(p);
  for (size_t i = 0; i < module->kernel_count; i++)
    if (text_is(name, module->kernels[i].name)) reject(p, "'%.*s' is defined twice", TEXT(name));
  Kernel *k = p->kernel = APPEND(module->kernels, module->kernel_count);
  *k = (Kernel){.module = module, .name = copy_text(name), .slot_count = FIRST_REGISTER};
  k->max_threads = 1024;
  k->granule = 16;
  size_t outer = p->symbol_count;
  read_parameters(p);
  read_tuning(p);
  read_scope(p, 0);
  *APPEND(k->code, k->code_count) = (Instruction){.flow = FLOW_EXIT, .guard = NO_GUARD};
  resolve_jumps(p);
  k->max_dynamic_shared = MAX_STATIC_SHARED - k->shared_bytes;
  p->symbol_count = outer;
  p->kernel = NULL;
}

// Modules

static void read_header(Parser *p) {
  expect(p, ".version");
  char *end;
  long major = strtol(advance(p).start, &end, 10);
  if (*end != '.') reject(p, "expected a version");
  p->module->version = (int)(major * 10 + strtol(end + 1, NULL, 10));
  expect(p, ".target");
  if (strncmp(p->token.start, "sm_", 3) != 0) reject(p, "expected a target");
  p->module->target = (int)strtol(advance(p).start + 3, NULL, 10);
  int needed = p->module->target >= 89 ? 78 : p->module->target >= 80 ? 70 : 0;
  if (p->module->version < needed) reject(p, "this PTX version does not have the target");
  expect(p, ".address_size");
  expect(p, "64");
}

static bool read_module(Parser *p) {
  if (setjmp(p->failed)) return false;
  advance(p);
  read_header(p);
  while (p->token.length) {
    bool external = accept(p, ".extern");
    if (!accept(p, ".visible")) accept(p, ".weak");
    if (accept(p, ".entry"))
      read_kernel(p);
    else if (text_is(p->token, ".func"))
      reject(p, "calls are not simulated: .func%.*s", (int)strcspn(p->rest, "\n"), p->rest);
    else if (!accept_variable(p, external) && !accept_pragma(p))
      reject(p, "unknown directive '%.*s'", TEXT(p->token));
  }
  return true;
}

Module *module_parse(const char *text, char *log, size_t log_size) {
  Module *module = zeroed(sizeof *module);
  module->references = 1;
  Parser p = {.rest = text, .line = 1, .module = module, .log = log, .log_size = log_size};
  bool read = read_module(&p);
  free(p.symbols);
  free(p.labels);
  free(p.jumps);
  if (read) return module;
  module_release(module);
  return NULL;
}

void module_release(Module *module) {
  if (--module->references) return;
  for (size_t i = 0; i < module->kernel_count; i++) {
    Kernel *k = &module->kernels[i];
    free(k->name);
    free(k->code);
    free(k->literals);
    free(k->parameters);
    free(k->regions);
  }
  for (size_t i = 0; i < module->global_count; i++) {
    Allocation *allocation = heap_slot(module->globals[i]);
    heap_unmap(allocation);
    allocation->state = SLOT_FREE;
  }
  free(module->kernels);
  free(module->globals);
  free(module);
}
