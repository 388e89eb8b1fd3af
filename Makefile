PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: run figures enter test test-system lint bench dag install

run: install
	$(BIN)/snakemake --cores all

# Redraws our two runs from their archives, under results/*-redrawn/. It trains nothing.
figures: install
	$(BIN)/snakemake --cores all --config redraw=results/reference.zip
	$(BIN)/snakemake --cores all --config redraw=results/leaderboard.zip

# Ranks your model among the archived rivals: make enter MODEL=my_model:LogSumExp
enter: install
	$(if $(MODEL),,$(error Name your model, as in: make enter MODEL=my_model:LogSumExp))
	$(BIN)/snakemake --cores all --configfile presets/leaderboard.yaml presets/enter.yaml \
		--config 'leaderboard={models: [$(MODEL)]}'

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not system"

# Whole runs that are killed, installed, archived and run again. For the Slurm test too, as root:
#   tests/system/with-slurm make test-system
test-system: install
	$(BIN)/pytest -m system

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakemake --lint

# Close other programs first. docs/results/performance.md explains the tables.
bench: install
	$(BIN)/python -m benchmarks.synthetic_training
	$(BIN)/python -m benchmarks.synthetic_training --avx2
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.tissue
	$(BIN)/python -m benchmarks.encode
	$(BIN)/python -m benchmarks.slide_training
	$(BIN)/python -m benchmarks.large_bag
	$(BIN)/python -m benchmarks.auto_cost
	$(BIN)/python -m benchmarks.importing
	$(BIN)/python -m benchmarks.volumes --encode 30
	$(BIN)/python -m benchmarks.review_page

# Redraws the README's picture from the demo's rule graph. It needs Graphviz.
dag: install
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/snakemake --directory "$$scratch" --rulegraph dot > "$$scratch/all.dot" && \
	$(BIN)/python docs/draw_dag.py < "$$scratch/all.dot" > "$$scratch/main.dot" && \
	tred "$$scratch/main.dot" | dot -Tsvg -o docs/images/dag.svg

install: .venv/.installed

.venv/.installed: pyproject.toml envs/constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint envs/constraints.txt --editable ".[dev]"
	touch $@
