PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
NO_CPU_BUILD := PyTorch's index of CPU builds did not serve, so pip takes its usual build.
WRONG_PYTHON := otgm needs Python 3.11 (from 3.11.4), 3.12 or 3.13, for which all its dependencies have wheels. \
	This is %s. Name another, as in: make install PYTHON=python3.13

.PHONY: install demo test lint bench pictures

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11, 4) <= sys.version_info < (3, 14) or sys.exit("$(WRONG_PYTHON)" % sys.version.split()[0])'
	$(PYTHON) -m venv .venv
	@# The pip that comes with Python 3.11 is slow to resolve.
	$(BIN)/pip install --quiet $(PIP_FLAGS) --upgrade pip
	@# On Linux the usual PyTorch brings gigabytes of CUDA, which a machine without a GPU can't use.
	@if [ "$$(uname)" = Linux ] && [ -n "$(TORCH_INDEX)" ] && ! { command -v nvidia-smi || command -v sbatch; } > /dev/null; then \
		$(BIN)/pip install --quiet $(PIP_FLAGS) --retries 0 --no-deps --constraint constraints.txt \
			--index-url "$(TORCH_INDEX)" torch 2> /dev/null || echo "$(NO_CPU_BUILD)"; \
	fi
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/otgm run --preset demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow/rules

bench: install pictures
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.beside_release
	$(BIN)/python -m benchmarks.step_profile
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.cluster_million
	$(BIN)/python -m benchmarks.cluster_exactness
	$(BIN)/python -m benchmarks.place_time
	$(BIN)/python -m benchmarks.gate_power results/gate-power

# The manual's pictures.
pictures: demo
	cp results/demo/figures/matches-warps.png docs/matches.png
	$(BIN)/python -m benchmarks.plan_picture
	cd results && ../$(BIN)/python ../examples/draw_leaves.py
	$(BIN)/otgm place --labels results/leaves/five.csv --images results/leaves/images --out results/leaves/all.csv
	$(BIN)/python -m benchmarks.place_picture results/leaves/all.csv
