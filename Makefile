# Each target sets up all that it needs in .venv.
PYTHON ?= python3
export ORT_DISABLE_TELEMETRY := 1

BIN := .venv/bin
EXTENSION := CMakeLists.txt $(wildcard cpp/* firmware_bridge/src/*)
C_SOURCES := $(shell find cpp firmware_bridge tests/firmware -name build -prune -o -type f \
  \( -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.ino' \) -print)

.PHONY: demo test lint bench protobuf

demo: .venv/with-demo
	$(BIN)/edgead demo $(ARGS)

# One thread for each of the two workers, or they would fight over the cores.
test: .venv/with-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/stubtest edgead._core --mypy-config-file pyproject.toml --allowlist .stubtest-allowlist
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

bench: .venv/with-bench
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest benchmarks/speed $(ARGS)

# Generated code loads on its compiler's release of protobuf and later ones, so this compiler is no
# newer than the lowest that pyproject.toml allows. It has an environment of its own for that reason.
protobuf: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --upgrade --target build/protoc grpcio-tools==1.64.3
	PYTHONPATH=build/protoc $(BIN)/python -m grpc_tools.protoc -I python --python_out python \
	  edgead/payloads/sparkplug.proto

# .venv/with-EXTRA marks an editable install with that extra. Only the extension needs rebuilding.
.venv/with-%: pyproject.toml constraints.txt $(EXTENSION) | $(BIN)/pip
	@command -v $(firstword $(CXX)) >/dev/null || { echo "edgead needs a C++17 compiler, and" \
	  "$(CXX) was not found. On Debian: sudo apt install build-essential python3-dev" >&2; exit 1; }
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { echo "edgead needs" \
	  "Python 3.11 or later, which $(PYTHON) is not. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
