#include "codegen/cpu/jit.h"

#include <elf.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <stdlib.h>
#include <string.h>

// Each program has an ORC session of its own, so names cannot clash and no lock is shared.
struct jit {
  LLVMOrcLLJITRef orc;
  xrt_error *cause; // why linking failed, which ORC tells the session and not the caller
};

static Elf64_Shdr section_header(const cg_bytes *object, const Elf64_Ehdr *file, size_t index) {
  Elf64_Shdr header;
  memcpy(&header, object->data + file->e_shoff + index * sizeof header, sizeof header);
  return header;
}

const char *object_undefined_symbol(const cg_bytes *object) {
  Elf64_Ehdr file;
  memcpy(&file, object->data, sizeof file);
  for (size_t i = 0; i < file.e_shnum; i++) {
    Elf64_Shdr table = section_header(object, &file, i);
    if (table.sh_type != SHT_SYMTAB) continue;
    const char *names = object->data + section_header(object, &file, table.sh_link).sh_offset;
    Elf64_Sym symbol;
    for (size_t at = 0; at < table.sh_size; at += sizeof symbol) {
      memcpy(&symbol, object->data + table.sh_offset + at, sizeof symbol);
      if (symbol.st_shndx == SHN_UNDEF && symbol.st_name) return names + symbol.st_name;
    }
  }
  return NULL;
}

// Without this, ORC would print the error.
static void note_cause(void *context, LLVMErrorRef error) {
  jit *j = context;
  xrt_error_release(j->cause);
  j->cause = cg_llvm_error(error);
}

static xrt_error *add_object(jit *j, const cg_bytes *object) {
  const char *missing = object_undefined_symbol(object);
  if (missing)
    return error_new(XRT_INTERNAL, "generated code needs the outside symbol %s", missing);
  LLVMMemoryBufferRef copy =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object->data, object->size, "xrt");
  return cg_llvm_error(
      LLVMOrcLLJITAddObjectFile(j->orc, LLVMOrcLLJITGetMainJITDylib(j->orc), copy));
}

xrt_error *jit_load(const cg_bytes *objects, size_t count, jit **out) {
  *out = NULL;
  cg_initialise();
  jit *j = calloc(1, sizeof *j);
  if (!j) return error_out_of_memory();
  xrt_error *error = cg_llvm_error(LLVMOrcCreateLLJIT(&j->orc, NULL));
  if (!error)
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(j->orc), note_cause, j);
  for (size_t i = 0; i < count && !error; i++) error = add_object(j, &objects[i]);
  if (error)
    jit_free(j);
  else
    *out = j;
  return error;
}

xrt_error *jit_find(jit *j, const char *name, jit_function **out) {
  LLVMOrcExecutorAddress address = 0;
  xrt_error *error = cg_llvm_error(LLVMOrcLLJITLookup(j->orc, &address, name));
  _Static_assert(sizeof address == sizeof *out, "an address is a function pointer");
  memcpy(out, &address, sizeof *out);
  return j->cause ? error_prefix(error, "%s", xrt_error_message(j->cause)) : error;
}

void jit_free(jit *j) {
  if (!j) return;
  if (j->orc) LLVMConsumeError(LLVMOrcDisposeLLJIT(j->orc));
  xrt_error_release(j->cause);
  free(j);
}
