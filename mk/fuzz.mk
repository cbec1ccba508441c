# The fuzzers. `make test` does not run them: test/fuzz_test.c replays what they have found.

.PHONY: fuzz fuzzer

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= text bytecode export json sizes sharding npy npz safetensors saved

fuzz: all fuzzer ## fuzz the parsers in FUZZ_TARGETS, by default all, for FUZZ_SECONDS each
	@$(PYTHON) -B test/fuzz/seeds.py $(BUILD)/xrt $(BUILD)/fuzz/seeds \
	  $(or $(XRT_CONFORMANCE),../shared/conformance)
	@test/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzer:
	@tools/packages check build fuzz
	@+$(SUBMAKE) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' OPT=-O1 SANITIZE=address,undefined \
	  CFLAGS='-fsanitize=fuzzer-no-link -gline-tables-only' $(BUILD)/fuzz/fuzzer

$(BUILD)/fuzzer: $(call objects,$(FUZZ_SOURCES) test/support/environment.c) $(BUILD)/libxrt_internal.a
	@echo "link $@"
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $^ $(LLVM_LIBS_shared) $(SYSTEM_LIBS)

$(BUILD)/test/fuzz_test: $(call objects,$(filter-out %/libfuzzer.c,$(FUZZ_SOURCES)))
