PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint tools

install: .venv/installed

demo: tools .venv/installed
	$(BIN)/kgplugin demo

test: tools .venv/installed-dev
	$(BIN)/pytest

lint: tools .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	mvn --quiet --batch-mode --file cypher/pom.xml compile  # with -Xlint -Werror

tools:
	@javac -version >/dev/null 2>&1 || { echo "A JDK (17 or 21) is missing. Install it: apt install default-jdk-headless, or brew install openjdk@21."; exit 1; }
	@command -v mvn >/dev/null || { echo "Maven is missing. Install it: apt install maven, or brew install maven."; exit 1; }

$(BIN)/uv:
	@$(PYTHON) -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { echo "Python 3.11+ with venv is missing. Install it: apt install python3 python3-venv, or brew install python."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --python .venv --compile-bytecode --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --python .venv --compile-bytecode --editable '.[dev]'
	touch $@ .venv/installed
