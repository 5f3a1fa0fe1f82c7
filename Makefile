PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
FRAMEWORKS := examples/.venv/.installed

.PHONY: demo test lint browser constraints schema

demo: $(INSTALLED)
	$(BIN)/shipworthy demo

# The tests mostly wait, so more of them run at once than a small machine has cores.
# They start hundreds of processes, which would each compile the source where PYTHONDONTWRITEBYTECODE is set.
test:
	$(MAKE) --jobs 3 lint browser $(FRAMEWORKS)
	$(BIN)/python -m compileall -q activities api models runtime scoring services shipworthy web workflows worker.py
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv installs the same pins several times faster, so it is used where it is there.
$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(if $(shell command -v uv),uv pip install --compile-bytecode --python $(BIN)/python,$(BIN)/pip install) \
		--quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The framework examples run in a virtualenv of their own, as a user's agent does.
$(FRAMEWORKS): examples/requirements.txt
	test -x examples/.venv/bin/pip || $(PYTHON) -m venv examples/.venv
	$(if $(shell command -v uv),uv pip install --compile-bytecode --python examples/.venv/bin/python,examples/.venv/bin/pip install) \
		--quiet --requirement $<
	touch $@

# Installing takes root, or sudo without a password, on a system with apt.
browser:
	@command -v chromium-headless-shell >/dev/null || { \
		root=$$([ "$$(id -u)" = 0 ] || echo sudo -n); \
		command -v apt-get >/dev/null && $$root apt-get update -qq && \
		$$root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
			chromium-headless-shell >/dev/null; \
	} || command -v chromium >/dev/null || echo "Could not install Chromium, which the browser tests need."

schema: $(INSTALLED)
	$(BIN)/python -m tests.shipworthy.evalfile.editor_schema
	$(BIN)/python -m tests.shipworthy.client.typed_dicts

# Keeps the pins that still fit; `make constraints UPGRADE=--upgrade` moves them all.
constraints: $(INSTALLED)
	command -v uv >/dev/null || $(BIN)/pip install --quiet uv
	PATH="$$PATH:$(BIN)" uv pip compile pyproject.toml $(UPGRADE) --extra dev --universal --python-version 3.11 \
		--quiet --no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt
	PATH="$$PATH:$(BIN)" uv pip compile examples/requirements.in $(UPGRADE) --universal --python-version 3.11 \
		--quiet --no-annotate --custom-compile-command 'make constraints' --output-file examples/requirements.txt
