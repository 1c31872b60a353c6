# Each target makes its own virtual environment, from Python 3.10 or later and a C++ compiler.
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo
NATIVE := pyproject.toml setup.py CMakeLists.txt $(shell find csrc -type f)
CXX_FILES := $(shell find csrc examples tests -name '*.h' -o -name '*.c' -o -name '*.cpp' -o -name '*.cu')
IN_DEV := PATH="$(CURDIR)/$(DEV)/bin:$$PATH"
# PyTorch's idle threads would otherwise spin on the other worker's core.
SIDE_BY_SIDE := OMP_WAIT_POLICY=passive pytest

.PHONY: demo test test-slow soak lint format bench clean

demo: $(DEMO)/installed
	@echo "Repairing 18 minutes of a timber building's vibration"
	$(DEMO)/bin/python examples/demo.py build/demo.png

test: $(DEV)/installed
	$(IN_DEV) $(SIDE_BY_SIDE) -n 2 --dist loadfile

# Needs micromamba, and the programs that .ci/run installs.
test-slow: $(DEV)/installed build/triton-3.6 build/oldest-python
	$(IN_DEV) $(SIDE_BY_SIDE) -m "slow and not soak" -n 2 --dist loadgroup --durations=10

soak: $(DEV)/installed
	$(IN_DEV) pytest -m soak

lint: $(DEV)/installed
	$(IN_DEV) ruff check .
	$(IN_DEV) ruff format --check .
	$(IN_DEV) mypy
	$(IN_DEV) lint-imports --no-cache
	$(IN_DEV) clang-format --dry-run --Werror $(CXX_FILES)

format: $(DEV)/installed
	$(IN_DEV) ruff format .
	$(IN_DEV) clang-format -i $(CXX_FILES)
	$(IN_DEV) python docs/api.py > docs/api.md

bench: $(DEV)/installed
	$(IN_DEV) pip install --quiet openvino nncf
	$(IN_DEV) python -m benchmarks.cpu $(ARGS)

clean:
	rm -rf $(DEV) $(DEMO) build dist *.egg-info shmfast/extensions/*.so

$(DEV)/installed: $(NATIVE)
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet torch==2.13.0 --editable '.[dev]'
	touch $@

build/triton-3.6: | $(DEV)/installed
	$(DEV)/bin/pip install --quiet --no-deps --target $@ triton==3.6.0

build/oldest-python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge python=3.10

$(DEMO)/installed: $(NATIVE) $(shell find shmfast kernels -name '*.py')
	@echo "Making a virtual environment in $(DEMO)"
	@$(PYTHON) -m venv $(DEMO)
	@echo "Downloading NumPy, SciPy and matplotlib, and compiling the C++ engine: a minute or two"
	$(DEMO)/bin/pip install --quiet . matplotlib
	touch $@
