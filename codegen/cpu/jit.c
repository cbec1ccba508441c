#include "codegen/cpu/jit.h"

#include "codegen/shared/guard.h"

#include <elf.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Each program has an ORC session of its own, so names cannot clash and no lock is shared. The
// code and its constants go in one mapping of ours, which outlives the session. A process may hold
// tens of thousands of programs, and Linux joins neighbouring mappings that are alike.
struct jit {
  char *image;
  size_t size, used;
  LLVMOrcLLJITRef orc;
  bool is_wrecked;  // see guard_run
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

xrt_error *object_check_self_contained(const cg_bytes *object) {
  const char *missing = object_undefined_symbol(object);
  if (!missing) return NULL;
  return error_new(XRT_INTERNAL, "generated code needs the outside symbol %s", missing);
}

// The image

static size_t align_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// A relocation takes more room in the file than any stub that the linker may add for it.
static xrt_error *map_image(jit *j, const cg_bytes *objects, size_t count) {
  for (size_t i = 0; i < count; i++)
    j->size += align_up(2 * objects[i].size, (size_t)getpagesize());
  void *image = mmap(NULL, j->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (image == MAP_FAILED) return error_out_of_memory();
  j->image = image;
  return NULL;
}

static uint8_t *place_code(void *context, uintptr_t size, unsigned alignment, unsigned id,
                           const char *name) {
  (void)id, (void)name;
  jit *j = context;
  size_t start = align_up(j->used, alignment > 64 ? alignment : 64);
  if (start + size > j->size) return NULL;
  j->used = start + size;
  return (uint8_t *)j->image + start;
}

static uint8_t *place_data(void *context, uintptr_t size, unsigned alignment, unsigned id,
                           const char *name, LLVMBool is_read_only) {
  (void)is_read_only; // the kernels write to no data of their own
  return place_code(context, size, alignment, id, name);
}

static bool make_executable(jit *j, size_t size) {
  __builtin___clear_cache(j->image, j->image + size);
  return mprotect(j->image, size, PROT_READ | PROT_EXEC) == 0;
}

// After each object. True if it fails.
static LLVMBool finish_object(void *context, char **message) {
  jit *j = context;
  j->used = align_up(j->used, (size_t)getpagesize());
  if (make_executable(j, j->used)) return false;
  *message = strdup("cannot make the code executable");
  return true;
}

static void *same_context(void *context) { return context; }
static void keep_image(void *context) { (void)context; }

static LLVMOrcObjectLayerRef link_into_image(void *context, LLVMOrcExecutionSessionRef session,
                                             const char *triple) {
  (void)triple;
  return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
      session, context, same_context, keep_image, place_code, place_data, finish_object,
      keep_image);
}

// The session

enum { LINKING_FACTOR = 16 }; // bytes that it may take for each of the image's

// Without this, ORC would print the error.
static void note_cause(void *context, LLVMErrorRef error) {
  jit *j = context;
  xrt_error_release(j->cause);
  j->cause = cg_llvm_error(error);
}

static xrt_error *add_object(jit *j, const cg_bytes *object) {
  XRT_TRY(object_check_self_contained(object));
  LLVMMemoryBufferRef copy =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object->data, object->size, "xrt");
  return cg_llvm_error(
      LLVMOrcLLJITAddObjectFile(j->orc, LLVMOrcLLJITGetMainJITDylib(j->orc), copy));
}

// ORC compiles nothing here. Told so little of the machine, it opens several times faster.
static xrt_error *describe_machine(LLVMOrcJITTargetMachineBuilderRef *out) {
  char *triple = LLVMGetDefaultTargetTriple(), *message = NULL;
  LLVMTargetRef target;
  xrt_error *error = NULL;
  if (LLVMGetTargetFromTriple(triple, &target, &message))
    error = error_new(XRT_INTERNAL, "%s: %s", triple, message);
  else
    *out = LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(LLVMCreateTargetMachine(
        target, triple, "", "", LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall));
  LLVMDisposeMessage(message);
  LLVMDisposeMessage(triple);
  return error;
}

static xrt_error *open_session(jit *j) {
  cg_initialise();
  LLVMOrcJITTargetMachineBuilderRef machine = NULL;
  XRT_TRY(describe_machine(&machine));
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder, machine);
  LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, link_into_image, j);
  XRT_TRY(cg_llvm_error(LLVMOrcCreateLLJIT(&j->orc, builder)));
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(j->orc), note_cause, j);
  return NULL;
}

xrt_error *jit_load(const cg_bytes *objects, size_t count, jit **out) {
  *out = NULL;
  jit *j = calloc(1, sizeof *j);
  if (!j) return error_out_of_memory();
  xrt_error *error = map_image(j, objects, count);
  if (!error) error = guard_expect_room(LINKING_FACTOR * j->size);
  if (!error) error = open_session(j);
  for (size_t i = 0; i < count && !error; i++) error = add_object(j, &objects[i]);
  if (error)
    jit_free(j);
  else
    *out = j;
  return error;
}

typedef struct lookup {
  const jit *jit;
  const char *name;
  LLVMOrcExecutorAddress address;
} lookup;

// This is where an object is linked.
static xrt_error *look_up(void *context) {
  lookup *l = context;
  return cg_llvm_error(LLVMOrcLLJITLookup(l->jit->orc, &l->address, l->name));
}

xrt_error *jit_find(jit *j, const char *name, jit_function **out) {
  lookup l = {j, name, 0};
  xrt_error *error = guard_run(look_up, &l, &j->is_wrecked);
  _Static_assert(sizeof l.address == sizeof *out, "an address is a function pointer");
  memcpy(out, &l.address, sizeof *out);
  return j->cause ? error_prefix(error, "%s", xrt_error_message(j->cause)) : error;
}

void jit_close(jit *j) {
  if (!j || !j->orc || j->is_wrecked) return;
  LLVMConsumeError(LLVMOrcDisposeLLJIT(j->orc));
  j->orc = NULL;
  make_executable(j, j->size); // the unused end too, or it would stay a mapping apart
}

void jit_free(jit *j) {
  if (!j) return;
  jit_close(j);
  if (j->image) munmap(j->image, j->size);
  xrt_error_release(j->cause);
  free(j);
}
