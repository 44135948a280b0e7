PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
LOWEST := .venv/lowest
MAVEN := MAVEN_OPTS="-XX:TieredStopAtLevel=1 $$MAVEN_OPTS" mvn --quiet --batch-mode --file cypher/pom.xml --activate-profiles tests

.PHONY: install demo generate test test-lowest lint tools

install: .venv/installed

demo: tools .venv/installed
	$(BIN)/kgplugin demo

generate: .venv/installed-dev
	$(BIN)/python -m kgplugin.client.generate
	$(BIN)/python -m kgplugin.cli.reference > docs/reference.md

test: tools .venv/installed-dev
	$(MAVEN) test
	$(BIN)/pytest --numprocesses $(WORKERS)

# Numba's cache holds one version's code, so this environment has its own.
test-lowest: tools $(LOWEST)/installed
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba $(LOWEST)/bin/pytest --numprocesses $(WORKERS) @.ci/lowest-tests.txt

lint: tools .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MAVEN) test-compile  # with -Xlint -Werror

tools:
	@javac -version >/dev/null 2>&1 || { echo "JDK 25 is missing. Install it: apt install openjdk-25-jdk-headless, or brew install openjdk@25."; exit 1; }
	@command -v mvn >/dev/null || { echo "Maven is missing. Install it: apt install maven, or brew install maven."; exit 1; }

$(BIN)/uv:
	@$(PYTHON) -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { echo "Python 3.15 with venv is missing. Install it: uv python install 3.15, or brew install python@3.15."; exit 1; }
	@$(PYTHON) kgplugin/local/platforms.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --python .venv --compile-bytecode --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --python .venv --compile-bytecode --editable '.[dev]'
	touch $@ .venv/installed

$(LOWEST)/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --python $(LOWEST) --resolution lowest-direct --editable .
	$(BIN)/uv pip install --python $(LOWEST) hypothesis pytest pytest-xdist
	touch $@
