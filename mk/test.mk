# The tests in C, and `make test`, which runs those of the other files too.

.PHONY: aarch64 seeds test test-c test-avx2 test-sanitized test-exports test-abi test-threads \
  test-examples test-declarations test-ptx docs

# Programs

$(filter-out $(SIM_TESTS),$(TESTS)): $(BUILD)/%: $(BUILD)/obj/%.o \
  $(call objects,test/support/environment.c) $(BUILD)/libxrt_support.a $(BUILD)/libxrt_internal.a
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) -Wl,--as-needed $(LLVM_LIBS_shared) \
	  -lcmocka $(SYSTEM_LIBS)

# These stand between XRT and each function that test/failing.h wraps.
$(filter $(BUILD)/test/allocation_%,$(TESTS)): private LINK += \
  $(shell sed -n 's/^WRAP[^,]*, \(\w*\),.*/-Wl,--wrap=\1/p' test/failing.h)

# The simulated driver is optimised and unsanitized in every build, as the GPU's tests wait on it.
$(BUILD)/obj/test/sim/%.o: test/sim/%.c $(BUILD)/compile.flags
	@mkdir -p $(@D) && echo "cc $<"
	$(Q)$(CC) $(LANGUAGE) -O2 -ftree-vectorize -g -fPIC -fvisibility=hidden -ffp-contract=off \
	  -fno-math-errno -fno-trapping-math -pthread -MMD -MP -c $< -o $@

$(BUILD)/libcuda_sim.so: $(call objects,$(SIM_SOURCES))
	@echo "link $@"
	$(Q)$(CC) -shared -pthread -o $@ $^ -lm -Wl,-soname,libcuda_sim.so,-z,nodelete,--no-undefined

# The simulator's own tests call it directly.
$(SIM_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libcuda_sim.so
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $^ -lcmocka -lm -Wl,-rpath,'$$ORIGIN/..'

$(BUILD)/lib%_mock.so: $(BUILD)/obj/test/cuda/%_mock.o
	@echo "link $@"
	$(Q)$(LINK) -shared -o $@ $^ -ldl

# Tests load these with dlopen.
$(filter-out $(SIM_TESTS),$(TESTS)): | $(BUILD)/libcuda_sim.so $(BUILD)/libcublaslt_mock.so \
  $(BUILD)/libnccl_mock.so

# The command on the small runtime, with which the tests run saved programs.
$(BUILD)/test/xrt-small: $(call objects,$(CLI_SOURCES)) $(BUILD)/libxrt_runtime.a
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $^ -lm -ldl

aarch64: ## build that command for AArch64, to be run under qemu
	@+$(SUBMAKE) BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
	  OBJCOPY=aarch64-linux-gnu-objcopy LINKER= $(BUILD)/aarch64/test/xrt-small

$(BUILD)/test/hosts/reload: $(call objects,test/hosts/reload.c)
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $< -ldl

# Running them

test: ## run every test and the linters; installs what is missing
	@tools/packages install build test mpi
	@+$(SUBMAKE) test-c $(FRAMEWORKS_READY) $(VENV)/ready
	@+$(SUBMAKE) test-avx2
	@+$(SUBMAKE) test-sanitized
	@+$(SUBMAKE) test-exports test-abi test-examples test-threads test-declarations test-ptx
	@+$(SUBMAKE) test-mpi
	@$(MAKE) --no-print-directory package frameworks conformance conformance-cuda
	@+$(SUBMAKE) --output-sync=target -o package -o frameworks test-frameworks test-python
	@+$(SUBMAKE) lint
	@echo "All tests passed."

test-c: $(TESTS) ## run the C tests
	@tools/run-tests $(JOBS) $(TESTS)

# LLVM optimises the machine code of one seed in HASTY; the rest take half the time.
FIRST ?= 1000000
COUNT ?= 10000
CASE ?= compiled
HASTY ?= 11
seeds: $(BUILD)/test/random_graph_test ## run COUNT random graphs from seed FIRST on; CASE=gpu simulates a GPU
	@XRT_TEST_HASTY=$(HASTY) tools/run-seeds $< $(CASE) $(FIRST) $(COUNT) $(BUILD)/seeds

test-avx2: $(TESTS) ## run the C tests with the target forced to AVX2, if the CPU has a better one
	@if grep -qw avx512f /proc/cpuinfo; then XRT_CPU_TARGET=avx2 tools/run-tests $(JOBS) $(TESTS); \
	else echo "Skipped forcing AVX2: this CPU has no AVX-512."; fi

test-sanitized: ## run the C tests under ASan and UBSan
	@+$(SUBMAKE) BUILD=$(BUILD)/sanitized OPT=-O1 SANITIZE=address,undefined test-c

test-exports: all ## check that the libraries export the functions of xrt.h and nothing else
	@tools/check-exports $(BUILD)/libxrt.so include/xrt.h GetPjrtApi
	@tools/check-exports $(BUILD)/libxrt_runtime.so include/xrt.h

test-abi: all ## check that nothing in the ABI has changed, but by additions
	@tools/check-abi $(BUILD)/libxrt.so include/xrt.h test/fixtures/abi.txt

# Only the code that threads share is instrumented, which saves most of a build.
THREADED_SOURCES := $(filter runtime/% lib/base/% lib/api/%,$(LIB_SOURCES)) bench/soak.c
$(BUILD)/threads/soak: $(call objects,$(filter-out $(THREADED_SOURCES),$(LIB_SOURCES))) FORCE
	@+$(SUBMAKE) BUILD=$(@D) OPT=-O1 SANITIZE=thread $(THREADED_SOURCES:%.c=$(@D)/obj/%.o)
	$(Q)$(LINK) -fsanitize=thread -o $@ $(THREADED_SOURCES:%.c=$(@D)/obj/%.o) $(filter %.o,$^) \
	  $(LLVM_LIBS_shared) $(SYSTEM_LIBS)

# The sanitizer cannot see the atomics in LLVM, nor bear all that some kernels do to addresses.
test-threads: $(BUILD)/threads/soak ## run a short soak under ThreadSanitizer
	TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1 \
	  $$(setarch -R true 2>/dev/null && echo setarch -R) $< 20000 20

test-examples: hosts ## run the programs in examples/ and bench/
	$(BUILD)/examples/linked
	$(BUILD)/examples/loaded $(BUILD)/libxrt.so
	$(BUILD)/examples/graph $(BUILD)/classifier.json
	$(BUILD)/xrt explain $(BUILD)/classifier.json
	$(BUILD)/examples/demo examples/classifier.mlir
	$(BUILD)/bench/calls bench/axpy.mlir 0 1 1000

CUDA_HOME ?= /usr/local/cuda
NCCL_HOME ?= /usr
test-declarations: ## check our declarations against cuda.h, cublasLt.h and nccl.h, if they are installed
	@if test -e $(CUDA_HOME)/include/cuda.h; then $(CC) $(LANGUAGE) -Iinclude -Ilib -I. \
	  -isystem $(CUDA_HOME)/include -fsyntax-only test/cuda/declarations.c; \
	else echo "Skipped the check of the CUDA declarations: there is no toolkit in $(CUDA_HOME)."; fi
	@if test -e $(NCCL_HOME)/include/nccl.h -a -e $(CUDA_HOME)/include/cuda_runtime.h; then \
	  $(CC) $(LANGUAGE) -Iinclude -Ilib -I. -isystem $(CUDA_HOME)/include \
	  -isystem $(NCCL_HOME)/include -fsyntax-only test/cuda/nccl_declarations.c; \
	else echo "Skipped the check of NCCL's declarations: it needs the toolkit and NCCL_HOME."; fi

test-ptx: all ## assemble the PTX of the race and the conformance cases, if ptxas is there
	@tools/check-ptx $(BUILD)/xrt

docs: $(BUILD)/test/op_table_test ## write docs/op-table.md from the tables of ops and types
	$(Q)$< write
