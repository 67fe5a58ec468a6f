BUILD ?= build
JOBS ?= $(shell nproc)
VENV = $(BUILD)/venv
CONFIGURE = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_OPTIONS)
WITH_TESTS = -DHEBBLY_TESTS=ON -DHEBBLY_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
SANITIZED = $(BUILD)-sanitized
MIXED = $(SANITIZED)/with-plain-kernels
SANITIZED_PYTEST = LD_PRELOAD=$$(clang-22 -print-file-name=libclang_rt.asan-x86_64.so) \
  ASAN_OPTIONS=detect_leaks=0 $(VENV)/bin/pytest -q -n $(JOBS)
# Unaided, clang takes the standard library of the distribution's GCC, which may be older.
GCC_LIBRARY = --gcc-install-dir=$(dir $(shell $(CXX) -print-libgcc-file-name))
SOURCES = $(shell find bench engine include kernels models tests tools -name '*.[ch]pp' -o -name '*.cuh')

.PHONY: all compile demo test test-quick test-long wheel test-packages sanitized sanitize fuzz lint format bench bench-features gpu-check gpu-bundle tests-built clean
.NOTPARALLEL:

all:
	@tools/setup.sh build $(BUILD)
	@$(MAKE) --no-print-directory compile

compile:
	@$(CONFIGURE)
	@cmake --build $(BUILD) -j $(JOBS)

demo: all
	$(BUILD)/bin/hebbly run pattern-separation --agents 256 --out $(BUILD)/demo.h5 --force
	$(BUILD)/bin/hebbly plot $(BUILD)/demo.h5 --force

tests-built:
	@tools/setup.sh test $(BUILD)
	@$(CONFIGURE) $(WITH_TESTS)
	@cmake --build $(BUILD) -j $(JOBS)

# Tests share the cores, so a thread that waits must not spin.
test test-quick test-long sanitize: export OMP_WAIT_POLICY = passive
# Tests start Python many times, and importing xarray takes ten times as long without cached bytecode.
test test-long sanitize: export PYTHONDONTWRITEBYTECODE =
test test-long sanitize: export PYTHONPYCACHEPREFIX = $(abspath $(BUILD))/pycache
test: tests-built
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --progress --label-exclude long
	HEBBLY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -n $(JOBS) --dist worksteal -m 'not long'

# The tests that `make test` leaves out to keep CI short.
test-long: tests-built
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --progress --label-regex long
	HEBBLY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -n $(JOBS) -m long

test-quick: tests-built
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --progress --label-regex quick

# Builds an sdist, and a manylinux wheel from it, into dist/.
wheel:
	@tools/setup.sh packages $(BUILD)
	@rm -rf dist $(BUILD)/dist
	$(VENV)/bin/python -m build --outdir $(BUILD)/dist
	$(VENV)/bin/python tools/repair_wheel.py $(BUILD)/dist/*.whl dist
	@cp $(BUILD)/dist/*.tar.gz dist

# Runs the wheel and a git URL from new environments.
test-packages: wheel
	$(VENV)/bin/pytest -q tests/packages

# Both take far longer than CI has, and build apart, with clang.
sanitized:
	@tools/setup.sh sanitize $(BUILD)
	@CC=clang-22 CXX=clang++-22 CXXFLAGS=$(GCC_LIBRARY) $(CONFIGURE) -B $(SANITIZED) $(WITH_TESTS) -DHEBBLY_SANITIZE=ON
	@cmake --build $(SANITIZED) -j $(JOBS) --target all hebbly_fuzz_model
	@ln -sfn $(abspath $(VENV)) $(SANITIZED)/venv

# The sanitizers keep freed memory, so the tests of its use are left out, and so is NVRTC's own work.
# Long simulations would take hours on sanitized kernels, so they get the plain ones.
sanitize: tests-built sanitized
	ctest --test-dir $(SANITIZED) -j $(JOBS) --output-on-failure --progress -E 'EachArchitecture|MemoryStaysFlat'
	HEBBLY_BUILD=$(SANITIZED) $(SANITIZED_PYTEST) -m 'not simulates_long'
	@rm -rf $(MIXED) && mkdir $(MIXED) && cp -a $(addprefix $(SANITIZED)/,bin lib share venv) $(MIXED)
	@cp $(BUILD)/lib/libhebbly_cpu_*.so $(MIXED)/lib
	HEBBLY_BUILD=$(MIXED) $(SANITIZED_PYTEST) -m simulates_long

fuzz: sanitized
	mkdir -p $(SANITIZED)/corpus
	ASAN_OPTIONS=verify_asan_link_order=0 $(SANITIZED)/bin/hebbly_fuzz_model -max_total_time=600 \
	  -max_len=8000 -timeout=30 -artifact_prefix=$(SANITIZED)/ $(SANITIZED)/corpus examples models tests/models
	HEBBLY_FUZZ_RUNS=55000 $(SANITIZED)/bin/hebbly_tests --gtest_filter='Fuzz.*'

lint: tests-built
	@tools/setup.sh lint $(BUILD)
	@clang-format-22 --dry-run -Werror $(SOURCES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy bench tools/repair_wheel.py $(BUILD)/share/hebbly/python
	tools/tidy.sh $(BUILD) $(JOBS) $(GCC_LIBRARY)

format:
	@tools/setup.sh lint $(BUILD)
	@clang-format-22 -i $(SOURCES)
	$(VENV)/bin/ruff format

bench: all
	@tools/setup.sh bench $(BUILD)
	$(VENV)/bin/python bench/compare.py --hebbly $(BUILD)/bin/hebbly $(BENCH_OPTIONS)

bench-features: tests-built
	@tools/setup.sh bench $(BUILD)
	@cmake --build $(BUILD) --target hebbly_call_api
	$(VENV)/bin/python bench/compare_features.py --build $(BUILD) $(BENCH_OPTIONS)

gpu-check: tests-built
	@tools/setup.sh gpu-check $(BUILD)
	$(VENV)/bin/python bench/check_gpu.py --build $(BUILD) --log $(BUILD)/gpu-check.jsonl $(CHECK_OPTIONS)

gpu-bundle: tests-built
	@tools/setup.sh gpu-bundle $(BUILD)
	@tools/gpu_bundle.sh $(BUILD)

clean:
	rm -rf $(BUILD) $(SANITIZED)
