#include "base/sanitizer.h"
#include "codegen/shared/cache.h"
#include "codegen/shared/guard.h"
#include "codegen/shared/internal.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Generators emit vector code that is already in its final shape, so all that is left is to put
// variables in registers, to share equal values and to move invariants out of loops.
static const char PIPELINE[] = "function(sroa,early-cse,loop-mssa(licm))";

// The verifier costs a good part of a compile, so only the builds that look for faults run it.
#if UNDER_ASAN || !defined(__OPTIMIZE__)
enum { VERIFIES = true };
#else
enum { VERIFIES = false };
#endif

enum { MAX_INTEGER_PARAMETERS = 15 };

static void start_llvm(void) {
  guard_install();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

void cg_initialise(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_llvm);
}

// Consumes a message of LLVM's.
static xrt_error *failure(const char *what, char *message) {
  xrt_error *error = error_new(XRT_INTERNAL, "%s: %s", what, message);
  LLVMDisposeMessage(message);
  return error;
}

xrt_error *cg_llvm_error(LLVMErrorRef error) {
  if (!error) return NULL;
  char *message = LLVMGetErrorMessage(error);
  xrt_error *result = error_new(XRT_INTERNAL, "LLVM: %s", message);
  LLVMDisposeErrorMessage(message);
  return result;
}

// With no handler an error would end the process. With one, LLVM carries on and reports success.
static void note_diagnostic(LLVMDiagnosticInfoRef info, void *context) {
  cg *g = context;
  if (LLVMGetDiagInfoSeverity(info) == LLVMDSError && !g->error)
    g->error = failure("LLVM", LLVMGetDiagInfoDescription(info));
}

static cg_abilities abilities_of(const cg_machine *machine) {
  if (strncmp(machine->triple, "nvptx", 5) == 0) return (cg_abilities){.is_gpu = true};
  if (strncmp(machine->triple, "x86", 3) != 0) return (cg_abilities){.ieee_maximum = true};
  bool avx512 = machine->vector_bits == 512;
  return (cg_abilities){.masked_bytes = avx512 ? 1 : 4, .masked_gather = avx512};
}

xrt_error *cg_open(const cg_machine *machine, cg **out) {
  *out = NULL;
  XRT_TRY(guard_expect_room(0));
  cg_initialise();
  LLVMTargetRef target;
  char *message;
  if (LLVMGetTargetFromTriple(machine->triple, &target, &message))
    return failure(machine->triple, message);
  cg *g = calloc(1, sizeof *g);
  if (!g) return error_out_of_memory();

  g->machine = *machine;
  g->can = abilities_of(machine);
  g->target = LLVMCreateTargetMachine(target, machine->triple, machine->cpu, machine->features,
                                      LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall);
  g->context = LLVMContextCreate();
  LLVMContextSetDiscardValueNames(g->context, true);
  LLVMContextSetDiagnosticHandler(g->context, note_diagnostic, g);
  g->builder = LLVMCreateBuilderInContext(g->context);
  g->module = LLVMModuleCreateWithNameInContext("xrt", g->context);
  LLVMSetTarget(g->module, machine->triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(g->target);
  LLVMSetModuleDataLayout(g->module, layout);
  LLVMDisposeTargetData(layout);
  *out = g;
  return NULL;
}

void cg_close(cg *g) {
  if (!g) return;
  if (!g->is_wrecked) {
    LLVMDisposeBuilder(g->builder);
    LLVMDisposeModule(g->module);
    LLVMContextDispose(g->context);
    LLVMDisposeTargetMachine(g->target);
  }
  xrt_error_release(g->error);
  free(g);
}

// Functions

void cg_mark_function(cg *g, const char *attribute) {
  unsigned kind = LLVMGetEnumAttributeKindForName(attribute, strlen(attribute));
  LLVMAddAttributeAtIndex(g->function, LLVMAttributeFunctionIndex,
                          LLVMCreateEnumAttribute(g->context, kind, 0));
}

void cg_open_function(cg *g, const char *name, LLVMTypeRef type) {
  char bits[16];
  snprintf(bits, sizeof bits, "%d", g->machine.vector_bits);
  g->function = LLVMAddFunction(g->module, name, type);
  cg_mark_function(g, "nounwind");
  LLVMAddTargetDependentFunctionAttr(g->function, "no-builtins", "");
  LLVMAddTargetDependentFunctionAttr(g->function, "prefer-vector-width", bits);
  LLVMAddTargetDependentFunctionAttr(g->function, "min-legal-vector-width", bits);
  LLVMPositionBuilderAtEnd(g->builder, LLVMAppendBasicBlockInContext(g->context, g->function, ""));
}

void cg_begin_function(cg *g, const char *name, int count) {
  LLVMTypeRef parameters[1 + MAX_INTEGER_PARAMETERS] = {LLVMPointerTypeInContext(g->context, 0)};
  for (int i = 1; i <= count; i++) parameters[i] = cg_type(g, XRT_I64, 1);
  LLVMTypeRef nothing = LLVMVoidTypeInContext(g->context);
  cg_open_function(g, name, LLVMFunctionType(nothing, parameters, 1 + count, false));
}

void cg_end_function(cg *g) {
  LLVMBuildRetVoid(g->builder);
  g->function = NULL;
}

cg_array cg_pointer_parameter(cg *g) {
  return (cg_array){.ref = LLVMGetParam(g->function, 0), .dtype = XRT_U8};
}

cg_value cg_integer_parameter(cg *g, int index) {
  return (cg_value){LLVMGetParam(g->function, 1 + index), XRT_I64, 1};
}

// Output

static xrt_error *verify(cg *g) {
  char *message;
  if (LLVMVerifyModule(g->module, LLVMReturnStatusAction, &message))
    return failure("the emitted IR is malformed", message);
  LLVMDisposeMessage(message);
  return NULL;
}

static xrt_error *optimise(cg *g) {
  if (g->optimised) return NULL;
  if (VERIFIES) XRT_TRY(verify(g));
  g->optimised = true;
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(g->module, PIPELINE, g->target, options);
  LLVMDisposePassBuilderOptions(options);
  return cg_llvm_error(error);
}

static xrt_error *copy_out(const char *data, size_t size, cg_bytes *out) {
  char *copy = malloc(size + 1);
  if (!copy) return error_out_of_memory();
  memcpy(copy, data, size);
  copy[size] = '\0';
  *out = (cg_bytes){.data = copy, .size = size};
  return NULL;
}

static xrt_error *print_ir(cg *g, cg_bytes *out) {
  char *ir = LLVMPrintModuleToString(g->module);
  xrt_error *error = copy_out(ir, strlen(ir), out);
  LLVMDisposeMessage(ir);
  return error;
}

static xrt_error *generate(cg *g, LLVMCodeGenFileType type, cg_bytes *out) {
  char *message;
  LLVMMemoryBufferRef buffer;
  if (LLVMTargetMachineEmitToMemoryBuffer(g->target, g->module, type, &message, &buffer))
    return failure("LLVM", message);
  xrt_error *error = g->error;
  g->error = NULL;
  if (!error) error = copy_out(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer), out);
  LLVMDisposeMemoryBuffer(buffer);
  return error;
}

typedef struct emission {
  cg *g;
  cg_output output;
  cg_bytes *out;
} emission;

static xrt_error *run_llvm(void *context) {
  const emission *e = context;
  XRT_TRY(optimise(e->g));
  if (e->output == CG_LLVM_IR) return print_ir(e->g, e->out);
  return generate(e->g, e->output == CG_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, e->out);
}

static xrt_error *emit(cg *g, cg_output output, cg_bytes *out) {
  return guard_run(run_llvm, &(emission){g, output, out}, &g->is_wrecked);
}

static size_t instructions_in(LLVMValueRef function) {
  size_t count = 0;
  for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(function); b; b = LLVMGetNextBasicBlock(b))
    for (LLVMValueRef i = LLVMGetFirstInstruction(b); i; i = LLVMGetNextInstruction(i)) count++;
  return count;
}

// LLVM compiles one function at a time, and keeps only the output of each. The bytes for each
// instruction are about twice the most that has been measured. PTX needs no registers allocated.
size_t cg_bytes_to_emit(const cg *g) {
  size_t while_compiled = g->can.is_gpu ? 2 << 10 : 16 << 10, afterwards = 512;
  size_t all = 0, most = 0;
  for (LLVMValueRef f = LLVMGetFirstFunction(g->module); f; f = LLVMGetNextFunction(f)) {
    size_t count = instructions_in(f);
    all += count;
    most = count > most ? count : most;
  }
  return most * while_compiled + all * afterwards;
}

// The cache

// All that the output depends on. Its `data` is NULL if memory runs out.
static cg_bytes cache_key(const cg *g, cg_output output) {
  cg_bytes key = {0};
  FILE *stream = open_memstream(&key.data, &key.size);
  if (!stream) return key;
  unsigned llvm[3];
  LLVMGetVersion(&llvm[0], &llvm[1], &llvm[2]);
  const void *build;
  size_t build_size = cache_build_id(&build);
  fwrite(build, 1, build_size, stream);
  fprintf(stream, " %u.%u.%u %d %s %s %s\n", llvm[0], llvm[1], llvm[2], (int)output,
          g->machine.triple, g->machine.cpu, g->machine.features);
  LLVMMemoryBufferRef module = LLVMWriteBitcodeToMemoryBuffer(g->module);
  fwrite(LLVMGetBufferStart(module), 1, LLVMGetBufferSize(module), stream);
  LLVMDisposeMemoryBuffer(module);
  bool failed = ferror(stream);
  if (fclose(stream) == 0 && !failed) return key;
  free(key.data);
  return (cg_bytes){0};
}

static int64_t thread_microseconds(void) {
  struct timespec spent;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
  return (int64_t)spent.tv_sec * 1000000 + spent.tv_nsec / 1000;
}

xrt_error *cg_emit(cg *g, cg_output output, cg_bytes *out) {
  enum { WORTH_KEEPING = 2000 }; // microseconds; a quicker compile would notice the writing
  *out = (cg_bytes){0};
  XRT_TRY(guard_expect_room(cg_bytes_to_emit(g)));
  cache c;
  bool is_final = output == (g->can.is_gpu ? CG_ASSEMBLY : CG_OBJECT);
  cg_bytes key = is_final && !g->error && cache_find(&c) ? cache_key(g, output) : (cg_bytes){0};
  if (!key.data) return emit(g, output, out);
  int64_t start = thread_microseconds();
  xrt_error *error = cache_read(&c, key, out) ? NULL : emit(g, output, out);
  if (!error && !out->was_cached && thread_microseconds() - start >= WORTH_KEEPING)
    cache_write(&c, key, *out);
  free(key.data);
  return error;
}
