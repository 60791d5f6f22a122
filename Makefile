PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: install demo test test-slow check docs bench weights lock

install: .venv/.installed

# Torch goes first and alone, so that a CPU build that pip has been pointed at is the one it keeps.
.venv/.installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$$(grep '^torch==' requirements.lock)"
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/proctor train lp-repair --out $(DEMO)
	$(BIN)/proctor lp repair examples/bakery.lp --policy $(DEMO) --out $(DEMO)

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

check: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build --strict

# The README's figures. Pass AREAS, as in `make bench AREAS=database`, for all of some areas' figures.
bench: install
ifdef AREAS
	for area in $(AREAS); do $(BIN)/python -m benchmarks.$$area || exit; done
else
	$(BIN)/python -m benchmarks.headlines
endif

# Retrains the weights that ship in the package.
weights: install
	$(BIN)/proctor train lp-repair-full --device cpu --out runs/weights --resume
	for stage in suspects cloning grpo; do \
		cp runs/weights/checkpoints/$$stage/best.safetensors src/proctor/apps/lp/weights/$$stage.safetensors; \
	done
	$(BIN)/proctor train lp-causes --device cpu --out runs/causes-weights --resume
	cp runs/causes-weights/checkpoints/causes/best.safetensors src/proctor/apps/lp/weights/causes.safetensors
	for stage in surrogate transfer_1 transfer_2 transfer_3 transfer_4; do \
		$(BIN)/proctor train causal --device cpu --out runs/causal-surrogate --resume --only $$stage || exit; \
	done
	cp runs/causal-surrogate/checkpoints/transfer_4/best.safetensors src/proctor/apps/causal/weights/surrogate.safetensors
	$(BIN)/proctor train causal-policy --device cpu --out runs/causal-weights --resume
	for stage in cloning grpo; do \
		cp runs/causal-weights/checkpoints/$$stage/best.safetensors src/proctor/apps/causal/weights/$$stage.safetensors; \
	done
	$(BIN)/proctor train planning-general --device cpu --out runs/planning-weights --resume
	cp runs/planning-weights/checkpoints/cloning/best.safetensors src/proctor/apps/planning/weights/general.safetensors
	$(BIN)/python -m benchmarks.planning_calls
	$(BIN)/proctor train documents-tables --device cpu --out runs/tables-weights --resume
	cp runs/tables-weights/checkpoints/agent/best.safetensors src/proctor/apps/documents/weights/tables.safetensors
	for pair in dispatch:policy documents:dqn; do \
		$(BIN)/proctor train $${pair%:*} --device cpu --out runs/$${pair%:*}-weights --resume || exit; \
		cp runs/$${pair%:*}-weights/checkpoints/agent/best.safetensors \
			src/proctor/apps/$${pair%:*}/weights/$${pair#*:}.safetensors; \
	done

# Pins the newest versions that pyproject.toml allows, beside the torch that is pinned now.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/python -m pip install --quiet "$$(grep '^torch==' requirements.lock)"
	build/lock/bin/python -m pip install --quiet --editable ".[dev]"
	build/lock/bin/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > build/requirements.lock
	mv build/requirements.lock requirements.lock
