PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-lowest lint wheel

install: $(INSTALLED)

# face-alignment asks for the OpenCV build that needs libGL. Where that is missing, the headless
# build takes its place, which needs no root.
$(INSTALLED): pyproject.toml requirements/*.txt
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

# Unless torch is pinned, uv takes the newest torchvision, and the torch that it asks for.
test-lowest:
	uv venv --clear --seed --python $(PYTHON) build/lowest
	uv pip install --python build/lowest --resolution lowest-direct --editable '.[dask,studio]' \
		$$(sed -n 's/^torch>=/torch==/p' requirements/models.txt)
	uv pip install --python build/lowest playwright pytest
	build/lowest/bin/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: install
	$(BIN)/python -m build --outdir dist
