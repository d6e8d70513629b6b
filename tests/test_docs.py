"""The manual's Python examples run, and its links lead somewhere."""

import re
import shutil

import pytest
from conftest import ROOT

from gazeprep import split

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    code for page in PAGES for code in re.findall(r"(?s)```python\n(.*?)```", page.read_text())
]


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_runs(code, raw, prepared, tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    split(shutil.copy(prepared("mpiigaze"), "data/MPIIGaze.h5"), seen=2)
    shutil.copytree(tiny_run, "runs/cudaghr-tiny-MPIIGaze")
    shutil.copytree(raw("folder"), "photos")
    shutil.copy("photos/person1/photo1.jpg", "photo.jpg")
    exec(code, {})


def test_links_lead_somewhere():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\(([\w./]+)[#)]", page.read_text())
    ]
    assert links and not [link for link in links if not link.exists()]
