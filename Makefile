PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --no-compile --constraint constraints.txt --editable
PINS := pyproject.toml constraints.txt
FONTS := node_modules/@fontsource

# The install compiles nothing, so each module must be cached at its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-system check bench vendor constraints

run: .venv/.run
	$(BIN)/heatmap serve $(ARGS)

# Much of the suite waits on other processes, so two runs with one thread each are quicker than one with two.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

# Whole sites are started, killed and installed, so this takes about as long again.
test-system:
	$(MAKE) test ARGS="-m system $(ARGS)"

# Ruff sorts imports by which modules exist, and its cache does not notice a new one.
check: .venv/.dev node_modules
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --no-cache --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run check

bench: .venv/.dev .venv-peers/.peers
	$(BIN)/python -m benchmarks $(ARGS)

vendor: node_modules
	cp $(FONTS)-variable/ibm-plex-sans/files/ibm-plex-sans-latin-wght-normal.woff2 static/fonts/
	cp $(FONTS)-variable/source-serif-4/files/source-serif-4-latin-wght-normal.woff2 static/fonts/
	cp $(FONTS)/ibm-plex-mono/files/ibm-plex-mono-latin-400-normal.woff2 static/fonts/
	cp $(FONTS)-variable/ibm-plex-sans/LICENSE static/fonts/ibm-plex-sans.LICENSE.txt
	cp $(FONTS)-variable/source-serif-4/LICENSE static/fonts/source-serif-4.LICENSE.txt
	cp $(FONTS)/ibm-plex-mono/LICENSE static/fonts/ibm-plex-mono.LICENSE.txt

# Pins what is installed now. Local builds such as "+cpu" are pinned by their public version.
constraints:
	{ echo "# The versions that the tests ran against. Written by 'make constraints'."; \
	  $(BIN)/pip freeze --exclude-editable | sed 's/+[a-z0-9.]*$$//'; } > constraints.txt

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: $(PINS) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: $(PINS) | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.run

# The peers get an environment of their own, with the same torch.
.venv-peers/.peers: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --requirement $< "$$(grep '^torch==' constraints.txt)"
	touch $@

node_modules: package-lock.json
	npm ci
	touch $@
