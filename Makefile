PYTHON ?= python3
BIN := .venv/bin
SERVICE := .venv/service-installed
TOOLS := .venv/tools-installed
# Tests start many servers, which should not each compile the source anew. Much of their time is
# spent waiting, so four workers pay even on two cores.
PYTEST := OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 4 --dist loadfile

.PHONY: run test test-slow test-oldest lint faults bench lock

run: $(SERVICE)
	$(BIN)/markov-bandit serve $(ARGS)

test: $(TOOLS)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(TOOLS)
	$(PYTEST) -m slow $(ARGS)

# The service's dependencies at the lower bounds of pyproject.toml, and the tools at their newest.
test-oldest: $(TOOLS)
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip compile -q --python .venv-oldest --resolution lowest-direct --no-deps \
		pyproject.toml -o .venv-oldest/bounds.txt
	$(BIN)/uv pip install -q --python .venv-oldest -c .venv-oldest/bounds.txt -e '.[dev]'
	$(subst $(BIN),.venv-oldest/bin,$(PYTEST)) -m "not slow" $(ARGS)

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(TOOLS)
	$(BIN)/python -m benchmarks.faults $(ARGS)

# The peers get an environment of their own, so that they cannot move the service's pins.
bench: $(TOOLS) .venv-peers/installed
	.venv-peers/bin/python -m benchmarks.in_process
	cd clients/typescript && npm ci --silent && npm run --silent build
	.venv-peers/bin/python -m benchmarks.local_decisions speed
	$(BIN)/python -m benchmarks.local_decisions uploads
	$(BIN)/python -m benchmarks.over_http $(ARGS)

lock: $(TOOLS)
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt

$(SERVICE): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	touch $@

$(TOOLS): $(SERVICE) requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

.venv-peers/installed: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r benchmarks/peers.txt -e .
	touch $@
