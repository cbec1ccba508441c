# The transport over MPI, and the programs that use it.

.PHONY: mpi mpi-hosts install-mpi test-mpi bench-devices

mpi: all ## build libxrt_mpi, the transport over MPI
	@tools/packages check mpi
	@+$(MAKE_FILES) $(BUILD)/libxrt_mpi.so

mpi-hosts: mpi ## build the programs in examples/mpi and bench/mpi
	@+$(MAKE_FILES) $(MPI_HOSTS)

install-mpi: install mpi ## install libxrt_mpi and its header as well
	$(Q)install -m 644 include/xrt_mpi.h '$(DESTDIR)$(PREFIX)/include'
	$(Q)install -m 755 $(BUILD)/libxrt_mpi.so '$(DESTDIR)$(LIBDIR)/libxrt_mpi.so.1'
	$(Q)ln -sf libxrt_mpi.so.1 '$(DESTDIR)$(LIBDIR)/libxrt_mpi.so'

$(BUILD)/libxrt_mpi.so: $(call objects,mpi/transport.c) mpi/xrt_mpi.map $(BUILD)/libxrt.so
	@echo "link $@"
	$(Q)$(LINK) -shared -o $@ $< -L$(BUILD) -lxrt $(MPI_FLAGS) -Wl,-rpath,'$$ORIGIN' \
	  -Wl,-soname,libxrt_mpi.so.1,--version-script=mpi/xrt_mpi.map
	$(Q)ln -sf libxrt_mpi.so $@.1

$(MPI_HOSTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libxrt_mpi.so
	@mkdir -p $(@D) && echo "link $@"
	$(Q)$(LINK) -o $@ $< -L$(BUILD) -lxrt_mpi -lxrt $(MPI_FLAGS) -lm -Wl,-rpath,'$$ORIGIN/../..'

test-mpi: mpi-hosts ## run the example and the benchmark on two ranks of this host
	tools/two-ranks $(MPIRUN) $(BUILD)/examples/mpi/parallel
	tools/two-ranks $(MPIRUN) $(BUILD)/bench/mpi/scaling 33 1

bench-devices: mpi-hosts ## time a data-parallel batch on one device and on two
	@tools/two-ranks $(MPIRUN) $(BUILD)/bench/mpi/scaling
