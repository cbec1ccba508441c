# Layout and linters.

.PHONY: lint lint-layout lint-layers lint-c lint-python format

FORMATTED = $(C_SOURCES) $(EXTENSION_SOURCES) $(HEADERS) $(wildcard test/cuda/*declarations.c)
PYTHON_INCLUDE = $(shell python3 -c "import sysconfig; print(sysconfig.get_path('include'))")

lint: ## check the layout and the layers, and run clang-tidy, ruff and mypy
	@tools/packages check build test mpi
	@+$(SUBMAKE) --keep-going lint-layout lint-layers lint-c lint-python

lint-layout:
	$(Q)clang-format --dry-run --Werror $(FORMATTED)

lint-layers:
	$(Q)tools/check-layers

lint-c: $(addprefix tidy/,$(C_SOURCES) $(EXTENSION_SOURCES))

tidy/%.c: FORCE
	@echo "clang-tidy $*.c"
	$(Q)out=$$(clang-tidy --quiet $*.c -- $(LANGUAGE) $(call includes,$*.c) \
	  $(if $(filter python/%,$*),-isystem $(PYTHON_INCLUDE)) 2>&1) || { echo "$$out"; false; }

lint-python: $(VENV)/ready
	$(VENV)/bin/ruff check --quiet .
	$(VENV)/bin/ruff format --quiet --diff .
	$(VENV)/bin/mypy --strict python

format: $(VENV)/ready ## lay out the C and Python sources
	$(Q)clang-format -i $(FORMATTED)
	$(Q)$(VENV)/bin/ruff format --quiet .
