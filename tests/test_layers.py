"""The shape that docs/architecture.md describes."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from conftest import ROOT

import cudaghr
import gazeprep

# Each part may import only those before it. "" stands for a package's loose modules.
LAYERS = {
    "gazeprep": [
        "",
        "runtime",
        "geometry",
        "media",
        "store",
        "faces",
        "readers",
        "pipeline",
        "inspection",
        "selection",
        "synth",
    ],
    "cudaghr": [
        "",
        "runtime",
        "data",
        "nn",
        "models",
        "inference",
        "evaluation",
        "training",
        "experiments",
    ],
}
ORDER = [(package, layer) for package, layers in LAYERS.items() for layer in layers]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for package in LAYERS
    for path in sorted((ROOT / package).rglob("*.py"))
}


def imports(module):
    """Those inside functions count too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names = (f"{base}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else base for name in names)


def place(module):
    package, layer, *below = module.split(".")
    return ORDER.index((package, layer if below else ""))


def test_imports_run_one_way_and_make_no_cycle():
    graph = {module: set(imports(module)) & MODULES.keys() for module in MODULES}
    assert not [(a, b) for a, needs in graph.items() for b in needs if place(b) > place(a)]
    graphlib.TopologicalSorter(graph).prepare()
    outside = {name for module in MODULES for name in imports(module)}
    assert not outside & {"gazeprep", "cudaghr", "gaze_cli"}
    assert not [module for module, tree in MODULES.items() if "import_module" in ast.dump(tree)]


def test_a_methods_name_stays_in_its_own_modules():
    names = re.compile(r"(?i)cuda-?ghr(?!\.)|faze|(?<![a-z])(st-?ed|dt-?ed)")
    for module, tree in MODULES.items():
        own = module.removeprefix("cudaghr.")
        if own == module or names.search(own) or re.search("registry|few_shot", own):
            continue
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        words = [
            str(getattr(node, field, ""))
            for node in ast.walk(tree)
            if id(node) not in docstrings
            for field in (
                "id",
                "attr",
                "name",
                "module",
                *["value"] * isinstance(node, ast.Constant),
            )
        ]
        assert [word for word in words if names.search(word)] in (
            [],
            ["models.methods.faze_maml"],
        ), module


def test_no_folder_has_over_twelve_modules():
    folders = [module.rpartition(".")[0] for module in MODULES]
    assert max(map(folders.count, folders)) <= 12


@pytest.mark.parametrize("package", [gazeprep, cudaghr])
def test_every_exported_name_has_a_docstring_of_its_own(package):
    for name in package.__all__:
        summary = inspect.cleandoc(getattr(package, name).__doc__ or "").partition("\n")[0]
        assert len(summary.split()) >= 6 and summary.endswith("."), name


def test_every_benchmark_and_script_imports():
    """Few of them are run by a test, so a moved name would otherwise go unseen."""
    paths = [path for folder in ("benchmarks", "scripts") for path in (ROOT / folder).rglob("*.py")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]
    code = f"import importlib; [importlib.import_module(name) for name in {names}]"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
