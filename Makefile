PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
EXTRAS := dev,graph-vqa,mmf,parquet,photos,ui

.PHONY: install parser test pytest lint demo small default bench lock

# Only Graph VQA needs the parser, and it reports a missing one, so a failure here is ignored.
install: .venv/installed
	-$(MAKE) --no-print-directory parser

# spaCy's English model is not on PyPI. It comes from conda-forge if micromamba is installed, else from spaCy's releases.
parser: .venv/parser

.venv/parser: | .venv/installed
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/.venv/conda -c conda-forge spacy-model-en_core_web_sm=3.8 \
		&& cp -R .venv/conda/en_core_web_sm* .venv/lib/python*/site-packages/; \
	else $(BIN)/python -m spacy download en_core_web_sm; fi
	touch $@

.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[$(EXTRAS)]'
	touch $@

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two workers saturate two cores, so each uses one thread. tests/conftest.py orders the files.
pytest: .venv/installed
	TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint pytest

# The demo installs only the OCR extra, which needs no compiler.
.venv/demo-installed: pyproject.toml requirements.lock
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[photos]'
	touch $@

demo: .venv/demo-installed
	$(BIN)/ssgn tour --out build/tour

# The training targets read public data that is not part of this repository. An unfinished run is resumed.
DATA ?= ../shared/data
QUESTIONS := $(DATA)/textvqa/train.jsonl $(DATA)/coco-text-qa/train.jsonl
RUN ?= build/small
SEED ?= 0
small: .venv/installed
	$(BIN)/ssgn pretrain small --train $(DATA)/coco-text-layouts/layouts.jsonl --out $(RUN)-layouts \
		--steps 300 --set seed=$(SEED) --set train.validations=1 --set train.hold_out=0.02
	$(BIN)/ssgn train small --train $(QUESTIONS) --out $(RUN) --init-from $(RUN)-layouts --set seed=$(SEED)

DEFAULT_DATA := build/default/data
$(DEFAULT_DATA)/closed_answers.txt: | .venv/installed
	$(BIN)/python -m benchmarks.default_model.build_data $(DATA) $(DEFAULT_DATA)

# Rebuilds the shipped weights in ssgn_tf/presets/default.
DEFAULT_OPTIONS := --train $(DEFAULT_DATA)/train --val $(DEFAULT_DATA)/validation \
	--set answers.vocabulary_file=$(DEFAULT_DATA)/closed_answers.txt
default: $(DEFAULT_DATA)/closed_answers.txt
	$(BIN)/ssgn train benchmarks/default_model/first_stage.yaml $(DEFAULT_OPTIONS) --out build/default/first-stage
	$(BIN)/ssgn train default $(DEFAULT_OPTIONS) --out build/default/run --init-from build/default/first-stage
	$(BIN)/python -m benchmarks.default_model.package build/default/run $(DEFAULT_DATA)/validation

# The baseline and the check of Keras' torch backend need PyTorch, which the product does not.
build/baseline-env/installed:
	$(PYTHON) -m venv build/baseline-env
	build/baseline-env/bin/pip install --quiet --constraint requirements.lock torch==2.13.0 keras numpy pydantic
	touch $@

# Version 0.1.0, from git history, with its own locked dependencies.
RELEASE := build/release
$(RELEASE)/installed:
	mkdir -p $(RELEASE)/source
	git archive --output $(RELEASE)/source.tar 638c8f1
	tar --extract --file $(RELEASE)/source.tar --directory $(RELEASE)/source
	$(PYTHON) -m venv $(RELEASE)/env
	$(RELEASE)/env/bin/pip install --quiet --no-compile --constraint $(RELEASE)/source/requirements.lock '$(RELEASE)/source[photos]'
	touch $@

$(RELEASE)/questions.jsonl: | .venv/installed
	$(BIN)/python -m benchmarks.generated_inputs $@

# The speed of `small` depends on its weights only through the length of its answers, so a short run suffices.
$(RELEASE)/small/1: | $(RELEASE)/installed $(RELEASE)/questions.jsonl
	$(RELEASE)/env/bin/ssgn train small --train $(RELEASE)/questions.jsonl --out $(RELEASE)/run \
		--steps 80 --set train.batch_size=4 --set train.validations=1
	$(RELEASE)/env/bin/ssgn export $(RELEASE)/run --out $(@D)

# `make bench ROWS="photo grpc"` repeats only those rows. Without DATA, the inputs are generated.
bench: .venv/installed build/baseline-env/installed $(RELEASE)/small/1
	$(BIN)/python -m benchmarks.speed $(ROWS) --release $(RELEASE) --python build/baseline-env/bin/python \
		$(if $(wildcard $(DATA)/photos),--data $(DATA))

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --universal --upgrade --python-version 3.14 --no-header --no-annotate \
		--quiet --output-file requirements.lock
