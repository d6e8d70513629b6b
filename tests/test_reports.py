"""What the reports conclude, and that they compile, fit a phone and keep text as text."""

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import chromium
from exact_models import GRID, Perfect, Still, evaluate, strip_file, three_people

import gazeprep
from cudaghr import GazeError
from cudaghr.evaluation.judges import Fitness
from cudaghr.evaluation.measures import SCORES
from cudaghr.evaluation.reports.conclusion import conclusion
from cudaghr.evaluation.reports.latex import as_latex
from cudaghr.evaluation.reports.names import short_names
from cudaghr.evaluation.reports.tables import Table
from cudaghr.evaluation.reports.text import as_markdown, as_text
from cudaghr.evaluation.results import Evaluation, JudgeScores, Score

ODD = r"[<b>50%_\input|$x^{~&#*"
GOOD = {"lpips": 0.2, "identity": 0.9, "partner_gaze_error": 3, "gaze_error": 6}
AVERAGE = {"lpips": 0.45, "identity": 0.01, "partner_gaze_error": 7, "gaze_error": 2}
NOTHING = {"lpips": 0.33, "identity": 1, "partner_gaze_error": 14, "gaze_error": 16}


def made_up(*models, nothing=NOTHING, judge="independent", fitness=None, spread=0.05):
    """Models called a, b and so on, whose intervals reach `spread` of each mean to both sides."""

    def score(means):
        intervals = {n: [m - m * spread, m + m * spread] for n, m in means.items() if m and spread}
        return Score(dict.fromkeys(SCORES) | means, dict.fromkeys(SCORES) | intervals, {})

    names, own = list("abc"[: len(models)]), Score({"gaze_error": 3.5}, {}, {})
    scores = dict(enumerate(map(score, models)))
    verdicts = {"unseen": {judge: JudgeScores(scores, score(nothing), own, fitness or Fitness())}}
    measures = SimpleNamespace(subjects=np.array(["p", "q"]), partners=np.array([[1, 1], [0, -1]]))
    setting = {"task_network": "a", "lpips_backbone": "vgg"}
    return Evaluation(names, names, {"unseen": ["p", "q"]}, verdicts, setting, [], measures, names)


def without(name, *models):
    *models, nothing = (each | {name: None} for each in (*models, NOTHING))
    return made_up(*models, nothing=nothing)


@pytest.mark.parametrize(
    ("evaluation", "start", "reason"),
    [
        (made_up(AVERAGE, GOOD), "b wins", "by the independent judge"),
        (made_up(AVERAGE), "No model wins", "doing nothing"),
        (made_up(NOTHING), "No model wins", "doing nothing"),
        (made_up(GOOD | {"identity": 0.1}), "No model wins", "does not keep the person"),
        (made_up(GOOD, AVERAGE | {"partner_gaze_error": 1}), "a wins", "that keep the person"),
        (made_up(GOOD, NOTHING | {"partner_gaze_error": 1}), "No model wins outright", "b the"),
        (made_up(GOOD, AVERAGE | {"lpips": 0.21}), "a leads", "intervals"),
        (made_up(GOOD, NOTHING | {"partner_gaze_error": 3.1}), "a leads", "intervals"),
        (made_up(GOOD, spread=0), "a leads", "intervals"),
        (made_up(GOOD, judge="task network"), "a leads", "not independent"),
        (made_up(GOOD, fitness=Fitness({}, {"gaze": "?"})), "a leads", "cannot confirm"),
        (without("identity", GOOD), "a leads", "identity was not measured"),
        (without("partner_gaze_error", GOOD), "a leads", "no judge can read gaze"),
        (without("lpips", AVERAGE), "No winner", "no strip has a labelled partner"),
        (
            made_up(GOOD | {"same_head_lpips": 0.2}, nothing=NOTHING | {"same_head_lpips": 0.1}),
            "a leads",
            "same head pose",
        ),
    ],
)
def test_the_verdict_claims_no_more_than_the_figures_show(evaluation, start, reason):
    verdict = conclusion(Table.leading(evaluation))[0]
    assert verdict.startswith(start) and reason in verdict


def test_the_leading_table_prefers_a_fit_independent_judge_and_a_subset_with_every_model():
    evaluation = made_up(GOOD, AVERAGE)
    fit = evaluation.verdicts["unseen"]["independent"]
    failed = made_up(GOOD, fitness=Fitness({"gaze": "?"})).verdicts["unseen"]["independent"]
    cases = [((fit, fit, fit), "independent"), ((fit, failed, fit), "2: x")]
    for judges, expected in [*cases, ((fit, failed, failed), "task network")]:
        evaluation.verdicts["unseen"] = dict(
            zip(("task network", "independent", "2: x"), judges, strict=True)
        )
        assert Table.leading(evaluation).judge == expected
    evaluation.verdicts.update(unseen={"independent": failed}, all={"independent": fit})
    assert Table.leading(evaluation).subset == "all"


def test_every_format_marks_the_best_and_drops_empty_columns():
    evaluation = made_up(GOOD | {"gaze_to_head": 2}, AVERAGE | {"gaze_to_head": 1},
                         nothing=NOTHING | {"gaze_to_head": 0})  # fmt: skip
    assert as_markdown(evaluation, intervals=False).splitlines() == [
        "| Any partner | LPIPS | Identity | Gaze vs partner |",
        "|---|---|---|---|",
        "| a | **0.200** | 0.90 | **3.00** |",
        "| b | 0.450 | 0.01 | 7.00 |",
        "| doing nothing | 0.330 | **1.00** | 14.00 |",
        "| **Requested angles** | **Gaze vs request** | **Gaze to head** |  |",
        "| a | 6.00 | 2.00 |  |",
        "| b | **2.00** | **1.00** |  |",
        "| doing nothing | 16.00 | 0.00 |  |",
    ]
    assert "| a | **0.200** (0.190-0.210) |" in as_markdown(evaluation)
    assert ["a", "0.200*", "0.90", "3.00*"] in [line.split() for line in as_text(evaluation)]
    latex = as_latex(evaluation)
    assert r"a & \textbf{0.200} & 0.90 & \textbf{3.00}" in latex and "0.190--0.210" in latex
    assert latex.count(r"\begin{tabular}") == 1


@pytest.mark.parametrize(
    ("models", "methods", "expected"),
    [
        ("runs/x-tiny runs/y-tiny", "x y", ["x", "y"]),
        ("r/x-T r/x-T-no-flow r/x-T-no-gan", "x x x", ["x", "x (no-flow)", "x (no-gan)"]),
        ("r/x-tiny-T/model.safetensors x-small-T.safetensors", "x x", ["x (tiny)", "x (small)"]),
        ("/a/seed1/runs/x /a/seed2/runs/x", "x x", ["x (seed1)", "x (seed2)"]),
        ("r/x r/x", "x x", ["x #1", "x #2"]),
        ("a/m.onnx b/m.onnx lab/v1.2", "outside outside outside", ["m (a)", "m (b)", "lab/v1.2"]),
    ],
)
def test_rows_get_short_distinct_names(models, methods, expected):
    assert short_names(models.split(), methods.split()) == expected


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return three_people(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def written(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    paths = {"html": folder / "a.html", "latex": folder / "a.tex"}
    return evaluate(world, [Perfect(world), Still()], names=["ours", ODD], **paths), folder


def test_names_must_fit_the_models(world):
    for names in (["one"], ["same", "same"]):
        with pytest.raises(GazeError, match="different --name for each of the 2"):
            evaluate(world, [Still(), Still()], names=names)


def test_the_latex_compiles_within_the_margins(written):
    pdflatex, folder = shutil.which("pdflatex") or pytest.skip("needs pdflatex"), written[1]
    paper = r"\documentclass{article}\begin{document}\input{a.tex}\end{document}"
    (folder / "paper.tex").write_text(paper)
    line = [pdflatex, "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_a_name_cannot_break_a_markdown_table(written):
    assert r"| \[\<b\>50%\_\\input\|\$x^{\~\&#\* |" in as_markdown(written[0])


def test_the_pages_fit_a_phone_and_lead_with_one_table(written, world):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    (path, *flags), folder = chromium(), written[1]
    gazeprep.inspect(world.path, html=folder / "inspect.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=path, args=flags).new_page()
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto((folder / "inspect.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.goto((folder / "a.html").as_uri())
        assert page.locator("table:visible").count() == 1 and not page.locator("b").count()
        assert page.locator(".verdict").inner_text().startswith("ours leads")
        headings = page.locator(".example").first.locator("figcaption").all_inner_texts()
        assert headings == ["Input", "Real partner", "ours", ODD]
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_target_with_no_labels_gets_reports_and_no_winner(world, tmp_path):
    unlabelled = strip_file(tmp_path / "a.h5", [GRID * [np.nan, np.nan, 1, 1]] * 3, world.pixels)
    paths = {"html": tmp_path / "a.html", "latex": tmp_path / "a.tex"}
    text = " ".join(as_text(evaluate(world, Perfect(world), unlabelled, **paths)))
    assert "Gaze vs request" in text and "SSIM" not in text and "have no labels" in text
    assert all("No winner" in each for each in (text, *(p.read_text() for p in paths.values())))
