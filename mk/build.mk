# The libraries, the command and the examples.

.PHONY: all runtime install hosts demo

RUNTIMES := $(BUILD)/libxrt_runtime.so $(BUILD)/libxrt_runtime.a

all: ## build the libraries and the command; installs nothing
	@tools/packages check build
	@+$(MAKE_FILES) $(BUILD)/libxrt.so $(BUILD)/xrt $(RUNTIMES) compile_commands.json

runtime: ## build the small runtime alone, which needs no LLVM
	@tools/packages check runtime
	@+$(MAKE_FILES) $(RUNTIMES)

install: all ## install the header, the libraries, the command, and files for pkg-config and CMake
	@+$(MAKE_FILES) $(BUILD)/xrt-installed
	@tools/install/install $(BUILD) '$(DESTDIR)' '$(PREFIX)' '$(LIBDIR)'

hosts: all ## build the programs in examples/ and bench/
	@+$(MAKE_FILES) $(HOSTS)

$(BUILD)/compile.flags: FORCE
	$(call record,$(CC) $(LANGUAGE) $(CODE) $(LLVM_INCLUDE))

$(BUILD)/link.flags: FORCE
	$(call record,$(LINK) $(LLVM_LINK) $(LIB_SOURCES) $(SUPPORT_SOURCES))

$(BUILD)/obj/%.o: %.c $(BUILD)/compile.flags
	@mkdir -p $(@D) && echo "cc $<"
	$(Q)$(CC) $(LANGUAGE) $(CODE) $(call includes,$<) -MMD -MP -c $< -o $@

$(BUILD)/libxrt_internal.a: $(call objects,$(LIB_SOURCES))
$(BUILD)/libxrt_support.a: $(call objects,$(SUPPORT_SOURCES))
$(BUILD)/libxrt_internal.a $(BUILD)/libxrt_support.a: $(BUILD)/link.flags
	$(Q)rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

# The library stays loaded after dlclose, since LLVM's global state cannot be torn down and rebuilt.
$(BUILD)/libxrt.so: $(call objects,$(LIB_SOURCES)) lib/api/xrt.map $(BUILD)/link.flags
	@echo "link $@"
	$(Q)$(LINK) -shared -o $@ $(filter %.o,$^) $(LLVM_LIBS_$(LLVM_LINK)) $(SYSTEM_LIBS) \
	  -Wl,-soname,$(SONAME),--version-script=lib/api/xrt.map,--gc-sections,-z,nodelete \
	  -Wl,-rpath,'$$ORIGIN' \
	  $(if $(SANITIZE),,-Xlinker --no-undefined)
	$(Q)ln -sf libxrt.so $(BUILD)/$(SONAME)

$(BUILD)/xrt: $(call objects,$(CLI_SOURCES)) $(BUILD)/libxrt.so
	@echo "link $@"
	$(Q)$(LINK) -o $@ $(filter %.o,$^) -L$(BUILD) -lxrt -lm -Wl,-rpath,'$$ORIGIN'

$(BUILD)/xrt-installed: $(call objects,$(CLI_SOURCES)) $(BUILD)/libxrt.so FORCE
	$(Q)$(LINK) -o $@ $(filter %.o,$^) -L$(BUILD) -lxrt -lm \
	  -Wl,-rpath,'$$ORIGIN'/"$$(realpath -ms --relative-to='$(PREFIX)/bin' '$(LIBDIR)')"

$(BUILD)/runtime.map: lib/api/xrt.map
	$(Q)sed '/GetPjrtApi/d' $< > $@

$(BUILD)/libxrt_runtime.so: $(call objects,$(RUNTIME_SOURCES)) $(BUILD)/runtime.map $(BUILD)/link.flags
	@echo "link $@"
	$(Q)$(LINK) -shared -o $@ $(filter %.o,$^) -lm -ldl \
	  -Wl,-soname,libxrt_runtime.so.1,--version-script=$(BUILD)/runtime.map,--gc-sections \
	  $(if $(SANITIZE),,-Xlinker --no-undefined)
	$(Q)ln -sf libxrt_runtime.so $@.1

# It is one object whose inner names are local, so that none can clash with a host's.
$(BUILD)/libxrt_runtime.a: $(call objects,$(RUNTIME_SOURCES)) $(BUILD)/link.flags
	$(Q)$(CC) -r -nostdlib -o $(BUILD)/obj/xrt_runtime.o $(filter %.o,$^)
	$(Q)$(OBJCOPY) --localize-hidden $(BUILD)/obj/xrt_runtime.o
	$(Q)rm -f $@ && $(AR) qcs $@ $(BUILD)/obj/xrt_runtime.o

$(SMALL_HOSTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libxrt_runtime.so
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $< -L$(BUILD) -lxrt_runtime -lm -Wl,-rpath,'$$ORIGIN/..'

# With --as-needed, a host that loads the library with dlopen does not depend on it.
$(filter-out $(SMALL_HOSTS),$(HOSTS)): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libxrt.so
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $< -Wl,--as-needed -L$(BUILD) -lxrt -lm -ldl -Wl,-rpath,'$$ORIGIN/..'

demo: ## compile a model once and run it at several batch sizes; installs what is missing
	@tools/packages install build
	@+$(MAKE_FILES) hosts
	@$(BUILD)/examples/demo examples/classifier.mlir

compile_command = {"directory": "$(CURDIR)", "file": "$(1)", \
  "command": "$(CC) $(LANGUAGE) $(call includes,$(1)) -c $(1)"}
compile_commands.json: FORCE ## write the compile commands for editors and clang-tidy
	@printf '%s\n' $(foreach c,$(C_SOURCES),'$(call compile_command,$(c)),') \
	  | sed '1s/^/[\n/; $$s/,$$/\n]/' > $@

-include $(patsubst %.o,%.d,$(call objects,$(C_SOURCES)))
