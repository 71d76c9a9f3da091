PYTHON ?= python3
BIN := .venv/bin
SOURCE := mission scheduler tasks workers

.PHONY: install demo test test-landlock test-firefox lint bench bench-graphs bench-pipeline real-fixes simulate chaos containers soak presets pins

install: .venv/installed

INSTALL = $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Mission needs Python 3.11 or later: make PYTHON=python3.11")' \
	&& $(PYTHON) scripts/install.py

# As pip does, compileall passes over a file that doesn't compile.
.venv/installed: pyproject.toml constraints.txt
	@echo "installing Mission and its tools in .venv" && $(INSTALL) dev,models
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@ .venv/runnable

# Mission alone. Python compiles the few modules that it loads as it goes, if it may keep the result.
.venv/runnable: pyproject.toml constraints.txt
	@echo "installing Mission in .venv" && $(INSTALL)
	@touch $@

demo: export PYTHONDONTWRITEBYTECODE =
demo: .venv/runnable
	$(BIN)/mission run examples/weather/mission.yaml --out out/weather

test: install
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 4 --dist loadgroup

test-landlock: install
	PYTHONDONTWRITEBYTECODE= MISSION_SANDBOX=landlock $(BIN)/python -m tests.support.no_namespaces \
		$(BIN)/python -m pytest --numprocesses 3 --dist loadgroup tests/product/test_false_success.py tests/workers/coding \
		tests/mission/local/test_local_stack.py::test_the_examples_end_as_their_readmes_say

# Later versions of Playwright send a command that Firefox 153 doesn't know.
test-firefox: install
	[ -e .venv/firefox/pyee ] || $(BIN)/python -m pip install --quiet --no-deps --target .venv/firefox playwright==1.64.1 pyee==13.0.1
	PYTHONDONTWRITEBYTECODE= PYTHONPATH="$$PWD/.venv/firefox" TEST_BROWSER=firefox REQUIRE_EXTRAS=1 $(BIN)/python -m pytest tests/mission/web -m browser

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select PLC2701 $(SOURCE)
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# GRAPHS names more graph files, and BASELINE another checkout to time beside this one.
bench: bench-graphs
	$(MAKE) bench-pipeline

bench-graphs: install .venv/peers/installed
	$(BIN)/python benchmarks/compare.py $(GRAPHS) $(if $(BASELINE),--baseline $(BASELINE))

bench-pipeline: install .venv/peers/snakemake-installed
	$(BIN)/python benchmarks/pipeline.py $(if $(BASELINE),--baseline $(BASELINE))

.venv/peers/snakemake-installed: .venv/installed
	$(BIN)/python -m venv .venv/peers
	.venv/peers/bin/pip install --quiet snakemake==9.27.2
	touch $@

.venv/peers/installed: .venv/installed
	$(BIN)/python -m venv .venv/peers
	.venv/peers/bin/pip install --quiet temporalio==1.38.0 dbos==3.9.0 'celery[redis]==5.7.0'
	[ -e .venv/peers/temporal/complete ] || $(BIN)/python -m mission.local.programs temporalio-cli "$$PWD/.venv/peers/temporal"
	touch $@

# LIST names local clones and their fixes, and OPTIONS may narrow the run. `OPTIONS=--help` describes both.
real-fixes: install
	$(BIN)/python benchmarks/real_fixes.py $(if $(LIST),"$(LIST)") $(OPTIONS)

# SEED shows one history. FAULTS and FIRST, a seed, search further.
simulate: install
	$(BIN)/python -m tests.support.simulation $(if $(SEED),--seed $(SEED)) $(if $(FAULTS),--faults $(FAULTS)) $(if $(FIRST),--first $(FIRST))

chaos: install
	CHAOS_FAULTS=510 $(BIN)/python -m pytest -s -o faulthandler_timeout=0 tests/product/test_chaos.py

containers: install
	CONTAINERS=1 $(BIN)/python -m pytest -v -o faulthandler_timeout=0 tests/product/test_containers.py

# OPTIONS may shorten the run. `OPTIONS=--help` says how.
soak: install
	$(BIN)/python benchmarks/soak.py $(OPTIONS)

presets: install
	npm install --silent --prefix .venv/agents @anthropic-ai/claude-code @openai/codex @google/gemini-cli opencode-ai
	$(BIN)/python -m venv .venv/aider && .venv/aider/bin/pip install --quiet aider-chat
	PATH="$$PATH:$$PWD/.venv/agents/node_modules/.bin:$$PWD/.venv/aider/bin" REAL_AGENTS=1 $(BIN)/python -m pytest tests/workers/adapters/test_presets.py

pins: install
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev,models]' --config-settings editable_mode=compat
	sed -i '2,$$d' constraints.txt
	$(BIN)/python -m pip freeze --exclude-editable >> constraints.txt
	@# The newest soupsieve needs a later Python than Debian 12's.
	sed -i 's/^soupsieve==.*/&; python_full_version >= "3.11.5"/' constraints.txt

# Passwords for docker-compose.yml.
.env:
	umask 077; for name in POSTGRES REDIS SCHEDULER VERIFIER WORKER OPERATOR WEB FLOWER; do \
		echo "$${name}_PASSWORD=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(16))')"; \
	done > $@; echo "OPERATOR_USER=$$(id -u):$$(id -g)" >> $@
