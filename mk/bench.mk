# Benchmarks. Those in Python that need PyTorch or JAX are run by hand: see docs/performance.md.

.PHONY: bench bench-growth bench-serving soak

bench: hosts ## time calls through the C ABI, from tiny sizes to large ones
	$(BUILD)/bench/calls bench/axpy.mlir 1 16 256 4096 65536 1048576 16777216
	$(BUILD)/bench/calls examples/classifier.mlir 1 7 64 1000

bench-serving: hosts package ## time a saved program's start, the compile cache and the variants
	@$(VENV)/bin/python bench/serving.py $(BUILD)

bench-growth: hosts ## time and weigh the compiles of programs of up to 100,000 ops
	@$(BUILD)/bench/growth

soak: hosts ## make a million calls from eight threads and 10,000 compiles, and watch the memory
	@$(BUILD)/bench/soak
