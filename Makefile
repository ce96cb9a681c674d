PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed-$(EXTRAS)
PACKAGES := core actors learner engine experiments services proto
PLAIN_TESTS := not hosts and not compose and not grafana and not slurm and not fresh
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: install demo test test-slow test-cluster test-compose test-grafana test-slurm test-gpu
.PHONY: test-lowest test-newest test-fresh lint reference benchmarks constraints

install: $(INSTALLED)

# The install copies the two files of deploy/.
$(INSTALLED): pyproject.toml constraints.txt deploy/ray/aws.yaml deploy/slurm/rollbench.sbatch
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

demo: install
	$(BIN)/rollbench sweep CartPole-v1 --algo ppo --actors 1,2,4 --repeats 3
	$(BIN)/rollbench sweep Pendulum-v1 --algo sac --actors 1,2,4 --repeats 3

test: CHOSEN := not slow and $(PLAIN_TESTS)
test-slow: CHOSEN := slow

# Compile the source first. If Python may not write its cache, each of the hundreds of processes
# that the tests start would otherwise compile it again.
test test-slow: install
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/python -m pytest -m "$(CHOSEN)" $(IN_PARALLEL)

# Needs root, and the programs that .ci/install-tools installs.
test-cluster: install
	$(BIN)/python -m pytest -m hosts --numprocesses 2 --dist loadfile

# Needs root, a Docker engine, pip's packages and the programs that .ci/install-tools installs.
test-compose: install
	$(BIN)/python -m pytest -m compose

# Needs node, and npm with its registry. CI does not run this target, so run it after changing a dashboard.
test-grafana: install
	npm ci --prefix tests/deploy/grafana --ignore-scripts --no-audit --no-fund --loglevel error
	$(BIN)/python -m pytest -m grafana

# Needs root, and `.ci/install-tools slurm-wlm munge`. CI does not run this target.
test-slurm: install
	$(BIN)/python -m pytest -m slurm

# Installs a wheel, a git URL and each extra alone, with no constraints. CI does not run this target.
test-fresh: install
	$(BIN)/python -m pytest -m fresh

# Needs only torch, NumPy, numba, pydantic, PyYAML, threadpoolctl, nvidia-ml-py and pytest. It skips
# whole runs without Ray and Gymnasium, and uses the venv if there is one.
SOURCES := $(addprefix $(CURDIR)/,$(PACKAGES) .)
GPU_PYTHON := PYTHONPATH=$(subst $() ,:,$(SOURCES)) $(firstword $(wildcard $(BIN)/python) $(PYTHON))
test-gpu:
	$(GPU_PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	$(GPU_PYTHON) -m pytest --noconftest -m gpu $$(grep -rl --include='test_*.py' 'mark\.gpu' tests)
	$(GPU_PYTHON) -m benchmarks.learner cuda
	$(GPU_PYTHON) -m benchmarks.gpu_inference cuda
	$(GPU_PYTHON) -m benchmarks.tensors cuda

# Tests with every dependency at its lower bound in pyproject.toml, in a separate venv.
test-lowest:
	test -x .venv-lowest/bin/python || $(PYTHON) -m venv .venv-lowest
	sed -n 's/^    "\([a-z0-9-]*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-lowest/lowest.txt
	.venv-lowest/bin/python -m pip install --quiet -c .venv-lowest/lowest.txt --editable ".[dev]"
	.venv-lowest/bin/python -m compileall -q $(PACKAGES)
	.venv-lowest/bin/python -m pytest -m "$(PLAIN_TESTS)" $(IN_PARALLEL)

# Tests with the newest Python on PATH, and the newest dependencies that resolve, in a separate venv.
# Ray has no wheel for a Python after 3.14.
NEWEST_PYTHON ?= $(shell for n in $$(seq 14 -1 11); do python3.$$n -V >/dev/null 2>&1 && echo python3.$$n && break; done)
test-newest:
	test -x .venv-newest/bin/python || $(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable ".[dev]"
	.venv-newest/bin/python -m compileall -q $(PACKAGES)
	.venv-newest/bin/python -m pytest -m "$(PLAIN_TESTS)" $(IN_PARALLEL)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites docs/reference.md from the help texts and the docstrings of the results' fields.
reference: install
	$(BIN)/python tools/generate_reference.py

# Takes about six hours, and needs an otherwise idle machine. Rewrites the tables in docs/performance.md.
benchmarks: install
	$(BIN)/python -m benchmarks

constraints:
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu//' \
		| grep -Ev '^(nvidia-(cu|nccl|nv)|cuda-|triton)'; } > constraints.new
	mv constraints.new constraints.txt
