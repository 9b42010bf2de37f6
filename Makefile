PYTHON ?= python$(shell cat .python-version)
MOMENTUM_BASE ?= python3.12
BIN := .venv/bin
BENCHMARKS ?= score bodies error_bars race real_takes ablation penetration people marker_sets repair mistakes video bad_views models props skeletons joint_angles exports commands sessions publishing ranking reviewing
SPLIT ?= report
# Compiling every installed module takes minutes, so Python caches just those that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint score bench bench-scans body priors

demo: .venv/installed
	$(BIN)/bodyfit demo -o demo

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

score: .venv/installed-dev .venv-momentum/installed
	$(BIN)/python benchmarks/score.py --split $(SPLIT) $(if $(ROWS),--rows $(foreach row,$(ROWS),'$(row)')) $(if $(METHODS),--methods $(METHODS)) $(if $(CASES),--cases)

bench: .venv/installed-dev .venv-momentum/installed
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit 1; done

bench-scans: .venv-tools/installed .venv/installed-dev
	.venv-tools/bin/python tools/simulate_scans.py build/scans
	$(BIN)/python benchmarks/scans.py build/scans

body: .venv-tools/installed
	.venv-tools/bin/python tools/build_body.py
	.venv-tools/bin/python tools/reskin_body.py
	.venv-tools/bin/python tools/build_population.py $(or $(BODYFIT_DATA),../shared/data)/truth/anthropometry

.venv-tools/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-tools
	.venv-tools/bin/pip install -q torch==2.16.0 anny==0.6.2 -c constraints.txt -e .
	touch $@

.venv-momentum/installed:
	$(MOMENTUM_BASE) -m venv .venv-momentum
	.venv-momentum/bin/pip install -q numpy scipy
	.venv-momentum/bin/pip install -q --no-deps pymomentum-core==0.1.114.post0
	touch $@

priors: .venv/installed-dev
	$(BIN)/python tools/build_priors.py $(or $(BODYFIT_DATA),../shared/data)
	$(BIN)/python tools/build_mosh_prior.py $(or $(BODYFIT_DATA),../shared/data)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[viewer]'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	touch $@
