# Each target sets up .venv first. ARGS is passed to its command: make test ARGS="-k taint"
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: help demo cluster test chaos churn collisions lint bench chart scale idle-gpus parity e2e-kind image manifest

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(INSTALLED) ## Schedule a small workload on a local control plane, then clean up
	@$(BIN)/python -m e2e.demo $(ARGS)

cluster: $(INSTALLED) ## The same, but leave the cluster up until Ctrl-C
	@$(BIN)/python -m e2e.demo --stay $(ARGS)

test: $(INSTALLED) ## Run the unit and end-to-end tests
	$(BIN)/python -m pytest $(ARGS)

chaos: $(INSTALLED) ## Run every fault test, also the slow ones that `test` leaves out
	$(BIN)/python -m pytest e2e/chaos -m 'slow or not slow' $(ARGS)

churn: $(INSTALLED) ## Check that memory stays flat through 20 minutes of churn
	@$(BIN)/python -m e2e.chaos.churn $(ARGS)

collisions: $(INSTALLED) ## Count the overcommitted nodes when two schedulers fill the same ones
	@$(BIN)/python -m e2e.chaos.collisions $(ARGS)

lint: $(INSTALLED) ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED) ## Race Berth against kube-scheduler (ARGS=--help lists the options)
	@$(BIN)/python -m e2e.bench $(ARGS)

chart: $(INSTALLED) ## Draw docs/performance.svg and print table rows (ARGS="FILE...", from bench's --output)
	@$(BIN)/python -m e2e.bench.chart $(ARGS)

scale: $(INSTALLED) ## Time the core, explain and simulate at full scale, with no cluster
	@$(BIN)/python -m e2e.bench.offline_scale $(ARGS)

idle-gpus: $(INSTALLED) ## Count the GPUs that each scheduler leaves idle on a trace (ARGS="--trace FOLDER")
	@$(BIN)/python -m e2e.bench.idle_gpus $(ARGS)

parity: $(INSTALLED) ## Compare Berth's decisions with kube-scheduler's
	@$(BIN)/python -m e2e.parity $(ARGS)

e2e-kind: $(INSTALLED) ## Install the image and chart on a new kind cluster, and run the scenarios there
	@$(BIN)/python -m e2e.install.kind $(ARGS)

image: $(INSTALLED) ## Build the image with buildah, and have it schedule a pod on a local control plane
	@$(BIN)/python -m e2e.install.image $(ARGS)

manifest: $(INSTALLED) ## Render deploy/berth.yaml from the chart
	@$(BIN)/python -m e2e.install.chart

$(INSTALLED): pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Berth needs Python 3.11 or newer, and '$(PYTHON)' is not. Name another: make PYTHON=python3.12 ..." >&2; \
		exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@
