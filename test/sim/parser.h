// The state that the three parts of the PTX reader share: tokens, directives and instructions.
#pragma once

#include <setjmp.h>

#include "module.h"

typedef struct {
  const char *start;
  int length;
} Text;

typedef struct {
  Text name;
  Word space; // W_none for a register
  int id;
  int count; // of the registers in a range such as %r<10>, or 0
  int bits;
  uint64_t value; // a register's slot, or a variable's address
  size_t size, align;
  bool external;
} Symbol;

typedef struct {
  Text name;
  size_t at; // the instruction that follows the label, or that jumps to it
} Label;

typedef struct {
  const char *rest;
  Text token; // a word with its dots, a number, or one mark; empty at the end
  int line;
  Module *module;
  Kernel *kernel;
  Symbol *symbols; // a stack: inner scopes come last
  Label *labels, *jumps;
  size_t symbol_count, label_count, jump_count;
  int next_id;
  size_t const_bytes;
  char *log;
  size_t log_size;
  jmp_buf failed;
} Parser;

#define TEXT(text) (text).length, (text).start

// tokens.c
PRINTF(2) _Noreturn void reject(Parser *p, const char *format, ...);
bool text_is(Text text, const char *string);
bool text_equal(Text a, Text b);
Text advance(Parser *p);
bool accept(Parser *p, const char *token);
void expect(Parser *p, const char *token);
bool at_number(const Parser *p);
uint64_t read_number(Parser *p, Type type);
Type find_type(Text name); // TYPE_COUNT if there is none
Word find_word(Text name); // W_none if there is none

// parse.c
const Symbol *find_symbol(const Parser *p, Text name, int *index);
uint64_t address_of(Parser *p, const Symbol *symbol);

// decode.c
void decode_instruction(Parser *p);

// forms.c: one way to write an instruction.
typedef struct {
  const char *names;
  // Groups of alternatives such as "lo|hi ?sat", of which those with a "?" may be left out.
  const char *modifiers;
  const char *types; // a group for each type that the instruction names
  // A letter for each operand, of which those after a "?" may be left out.
  //   results: d of the type, e of the type or wider, w of twice its width, n of 32 bits,
  //            q a predicate, k a register or the parts of one
  //   sources: a of the type, b of the last type or wider, x of twice the type's width,
  //            u of 32 bits, p a predicate, j a register or the parts of one
  //   others:  m an address, l a label
  const char *operands;
  Handler *run;
  Flow flow;
  int target; // the first architecture that has it
} Form;

extern const Form forms[];
extern const size_t form_count;
