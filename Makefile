BIN := .venv/bin
ARGS ?= --targets 100
# A .venv of another Python version is out of date whatever its timestamps say.
VENV_IS_CURRENT := $(filter $(file <.python-version).%,$(shell $(BIN)/python --version 2>/dev/null))
INSTALL_INPUTS := pyproject.toml constraints.txt .python-version $(if $(VENV_IS_CURRENT),,FORCE)

# With this set, every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: search test test-cluster bench lint docs reference images FORCE

search: .venv/.user
	$(BIN)/gaitbench search $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

test-cluster: .venv/.dev
	$(BIN)/pytest -m cluster

bench: .venv/.dev
	$(BIN)/python -m benchmarks.ingest
	$(BIN)/python -m benchmarks.slots
	$(BIN)/python -m benchmarks.training --compile
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.paper_commands
	$(BIN)/python -m benchmarks.default_search
	$(if $(WALKS),$(BIN)/python -m benchmarks.time_to_accuracy $(WALKS))
	$(if $(WALKS),$(BIN)/python -m benchmarks.same_accuracy $(WALKS))

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --nitpicky --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html

reference: .venv/.dev
	$(BIN)/python docs/tools/write_reference.py

images: .venv/.dev
	$(BIN)/python docs/tools/draw_images.py
	$(if $(WORKSPACE),$(BIN)/python docs/tools/take_screenshot.py "$(WORKSPACE)")

.venv/.user: $(INSTALL_INPUTS)
	scripts/install.sh .venv
	touch $@

.venv/.dev: $(INSTALL_INPUTS)
	scripts/install.sh .venv dev
	touch $@ .venv/.user
