PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint wheel

install: $(INSTALLED)

# face-alignment asks for the OpenCV build that needs libGL. Where that is missing, the headless
# build takes its place, which needs no root.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -c 'import cv2' 2>/dev/null || { \
		$(BIN)/pip uninstall --quiet --yes opencv-python opencv-python-headless && \
		$(BIN)/pip install --quiet opencv-python-headless; }
	touch $@

demo: install
	$(BIN)/gaze demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: install
	$(BIN)/python -m build --outdir dist
