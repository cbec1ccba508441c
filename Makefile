# Builds XRT. `make help` lists the targets and the variables. This file has the settings, the
# sources and the flags, and mk/ has the targets.

BUILD ?= build
OPT ?= -O2
SANITIZE ?=
LLVM_LINK ?= static
LLVM_CONFIG ?= llvm-config-19
JOBS ?= $(shell nproc)
MPICC ?= mpicc
MPIRUN ?= mpirun
PYTHON ?= python3
OBJCOPY ?= objcopy
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
FRAMEWORKS ?= $(BUILD)/frameworks
BUNDLE ?= bundle/gpu-check.tar.xz
REPORT ?= bundle/report.txt

# The library's name changes only if its ABI breaks, which it is meant never to do.
SONAME := libxrt.so.1
VENV := $(BUILD)/venv
# A make that was given no -j still builds in parallel.
SUBMAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
# The same for targets that are files, without a line for each that is up to date.
MAKE_FILES = $(SUBMAKE) $(if $(V),,--silent)
Q := $(if $(V),,@)
# Tests and benchmarks neither use nor fill the compile cache in the user's home.
export XRT_CACHE_DIR :=

# Sources

RUNTIME_SOURCES := $(sort $(wildcard lib/base/*.c runtime/*.c runtime/*/*.c)) \
  lib/weights/array.c lib/weights/npy.c
LIB_SOURCES := $(filter-out runtime/standalone.c, \
  $(sort $(RUNTIME_SOURCES) $(wildcard lib/*/*.c codegen/*/*.c)))
CLI_SOURCES := $(sort $(wildcard cli/*.c))
HOST_SOURCES := $(sort $(wildcard examples/*.c bench/*.c))
TEST_SOURCES := $(sort $(wildcard test/*_test.c))
SUPPORT_SOURCES := $(sort $(wildcard test/support/*.c))
SIM_SOURCES := $(sort $(wildcard test/sim/*.c))
FUZZ_SOURCES := $(sort $(wildcard test/fuzz/*.c))
MPI_HOST_SOURCES := $(sort $(wildcard examples/mpi/*.c bench/mpi/*.c))
MPI_SOURCES := mpi/transport.c $(MPI_HOST_SOURCES)
C_SOURCES := $(LIB_SOURCES) runtime/standalone.c test/hosts/reload.c \
  $(CLI_SOURCES) $(HOST_SOURCES) $(TEST_SOURCES) $(SUPPORT_SOURCES) $(FUZZ_SOURCES) \
  $(SIM_SOURCES) test/cuda/cublaslt_mock.c test/cuda/nccl_mock.c $(MPI_SOURCES)
EXTENSION_SOURCES := $(sort $(wildcard python/*.c python/*/*.c))
HEADERS := $(wildcard $(addsuffix *.h,include/ $(sort $(dir $(C_SOURCES) $(EXTENSION_SOURCES)))))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
HOSTS := $(HOST_SOURCES:%.c=$(BUILD)/%)
# These need only the small runtime.
SMALL_HOSTS := $(BUILD)/examples/server $(BUILD)/bench/first_result
MPI_HOSTS := $(MPI_HOST_SOURCES:%.c=$(BUILD)/%)
# The longest start first.
TESTS := $(patsubst %.c,$(BUILD)/%,$(filter test/random_%,$(TEST_SOURCES)) \
  $(filter-out test/random_%,$(TEST_SOURCES)))
SIM_TESTS := $(filter $(BUILD)/test/sim_%,$(TESTS))

# Flags

llvm = $(shell $(LLVM_CONFIG) $(1) 2>/dev/null)
LLVM_INCLUDE := $(addprefix -isystem ,$(call llvm,--includedir))
LLVM_LIBS_shared = -L$(call llvm,--libdir) $(call llvm,--link-shared --libs)
# $(call archive,NAME) links a library statically where that is possible, so a wheel can do without.
archive = $(or $(filter /%,$(shell $(CC) -print-file-name=lib$(1).a)),-l$(1))
# llvm-config also lists Polly, z3 and libxml2, which these components never reach.
LLVM_LIBS_static = -L$(call llvm,--libdir) \
  $(filter-out -lPolly%,$(call llvm,--link-static --libs orcjit x86 aarch64 nvptx passes)) \
  -lstdc++ $(call archive,z) $(call archive,zstd)

SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
  -fno-omit-frame-pointer)
LANGUAGE := -std=c17 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wpedantic
# Without contraction, the reference interpreter gives the same bits on every machine.
CODE := $(OPT) -g -fPIC -fvisibility=hidden -ffp-contract=off -ffunction-sections \
  -fdata-sections -pthread $(SANITIZE_FLAGS) $(CFLAGS)
# The clients of the library see only its public header.
CLIENTS := lib/pjrt/% cli/% examples/% bench/% python/% mpi/%
includes = -Iinclude $(if $(filter $(CLIENTS),$(1)),,-Ilib -I. $(LLVM_INCLUDE)) \
  $(if $(filter $(MPI_SOURCES),$(1)),$(patsubst -I%,-isystem %,$(filter -I%,$(MPI_FLAGS))))
MPI_FLAGS = $(filter -I% -L% -l%,$(shell $(MPICC) -show 2>/dev/null))

# Either of these links LLVM several times faster than the default linker does.
LINKER := $(shell for l in lld gold; do command -v ld.$$l >/dev/null && echo $$l && break; done)
LINK := $(CC) $(addprefix -fuse-ld=,$(LINKER)) -pthread -Wl,--build-id $(SANITIZE_FLAGS) $(LDFLAGS)
SYSTEM_LIBS := -lcjson -lz -lm -ldl

# $(call record,TEXT) rewrites its target only when TEXT changes, so that what depends on the
# target is rebuilt when a flag changes or a source file goes.
record = @mkdir -p $(@D) && echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY: $(call objects,$(C_SOURCES))
.PHONY: clean help FORCE

# Targets, by job

include $(patsubst %,mk/%.mk,build test python mpi fuzz bench lint)

clean: ## remove what was built
	rm -rf $(BUILD) compile_commands.json

help: ## list the targets and the variables
	@sed -n 's/^\([a-z0-9_.-]*\):.* ## /\1|/p' $(filter %.mk,$(MAKEFILE_LIST)) Makefile \
	  | awk -F'|' '{ printf "make %-22s %s\n", $$1, $$2 }'
	@printf '%-27s %s\n' '' '' \
	  'make tidy/FILE.c' 'run clang-tidy on one file' \
	  'make build/test/NAME_test' 'build one C test' '' '' \
	  'BUILD=build' 'the folder that receives what is built' \
	  'FRAMEWORKS=build/frameworks' 'the environment with PyTorch and JAX; another is used as it is' \
	  'OPT=-O2' 'how hard the C compiler optimises' \
	  'SANITIZE=address,undefined' 'build with these sanitizers' \
	  'LLVM_LINK=shared' 'link the shared LLVM: quick, but it may clash with a host'"'"'s LLVM' \
	  'PREFIX=/usr/local' 'where `make install` goes; it heeds DESTDIR and LIBDIR too' \
	  'V=1' 'print whole commands'
