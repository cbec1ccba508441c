# The Python environments, and the tests that run in them.

.PHONY: package frameworks test-python test-frameworks test-torch test-jax test-docs \
  conformance conformance-cuda gpu-bundle gpu-check

$(VENV)/ready: tools/requirements.txt
	@echo "Installing $$(sed '/^#/d' $< | xargs) into $(VENV)"
	$(Q)python3 -m venv $(VENV) && $(VENV)/bin/pip install --quiet -r $< && touch $@

package: all $(VENV)/ready ## install the Python package into the tests' environment
	@echo "Installing the package xrt into $(VENV)"
	$(Q)XRT_BUILD=$(BUILD) $(VENV)/bin/pip install --quiet --force-reinstall --no-deps .

$(BUILD)/frameworks/ready: tools/frameworks tools/frameworks.txt
	$(Q)tools/frameworks $(@D) && touch $@

# An environment that FRAMEWORKS names is taken as it is, but for the package xrt.
FRAMEWORKS_READY := $(filter $(BUILD)/frameworks/ready,$(FRAMEWORKS)/ready)
frameworks: all $(FRAMEWORKS_READY) ## make an environment with PyTorch, JAX and the package
	@echo "Installing the package xrt into $(FRAMEWORKS)"
	$(Q)XRT_BUILD=$(BUILD) $(FRAMEWORKS)/bin/python -m pip install --quiet --force-reinstall \
	  --no-deps --root-user-action=ignore .

# Tests

SAVED_RUNNERS := $(BUILD)/test/xrt-small $(if $(filter x86_64,$(shell uname -m)),aarch64)
test-python: package $(BUILD)/libcuda_sim.so $(SAVED_RUNNERS) $(BUILD)/test/hosts/reload ## run the tests of the Python package and of the command
	XRT_BUILD=$(BUILD) $(VENV)/bin/pytest -q test/python

test-frameworks: test-torch test-jax test-docs ## run the next three
test-torch: ## run the tests of the back end for PyTorch
test-jax: ## run those of the back end for JAX
test-docs: ## run the examples in the manual, and check its links

test-torch test-jax test-docs: test-%: frameworks $(BUILD)/libcuda_sim.so
	XRT_BUILD=$(BUILD) $(FRAMEWORKS)/bin/python -m pytest -q -rs test/$*

conformance: package $(SAVED_RUNNERS) ## run the conformance cases in ../shared/conformance, if they are there
	@tools/conformance $(VENV)/bin/python $(BUILD)/xrt $(FRAMEWORKS)/bin/python

conformance-cuda: package $(BUILD)/libcuda_sim.so ## run those cases on the simulated GPU
	@XRT_CUDA_DRIVER=$(BUILD)/libcuda_sim.so $(VENV)/bin/python -B tools/gpu/cases.py --simulated \
	  --processes $(JOBS) $(or $(XRT_CONFORMANCE),../shared/conformance)

# A real GPU

gpu-bundle: package ## pack what gpu-check needs, for a machine that cannot build XRT
	@tools/gpu/bundle $(VENV)/bin/python $(BUNDLE)

gpu-check: ## check and time XRT on this machine's GPU, from the bundle; builds nothing
	@tools/gpu/check $(PYTHON) $(BUNDLE) $(REPORT) $(addprefix --every=,$(EVERY))
