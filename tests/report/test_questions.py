"""The report and the terminal answer the question that was asked, and in plain words."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenline import analyze
from eigenline.cli import terminal
from eigenline.report.sentences.comparison import _about_pca
from eigenline.words import shortened
from tests.support import factor_table

ANSWER = '<section class="answer">.*?</section>'
# The words and numbers in tables and controls that run over two lines.
BROKEN_WORDS = """() => [...document.querySelectorAll("td, th, label")].flatMap(cell => [...cell.childNodes])
    .filter(node => node.nodeType === Node.TEXT_NODE)
    .flatMap(node => [...node.data.matchAll(/[\\w.]+/g)].filter(word => {
        const range = document.createRange();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(word => word[0]))"""
MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def table():
    table = factor_table(120, 6).add_prefix("reactor_cooling_loop_temperature_")
    first = table.iloc[:, 0]
    return table.assign(
        y=first + table.iloc[:, 1], kind=np.where(first > 0, MARKUP, "low"), name=[f"u{n}" for n in range(120)]
    )


def text_of(result):
    return html.unescape(re.sub(r"<[^>]+>", " ", re.search(r"<main>.*</main>", result.report, re.DOTALL)[0]))


def data_of(result):
    return json.loads(re.search(r'id="data">(.*?)</script>', result.report)[1])


@pytest.mark.parametrize(
    ("settings", "lead", "heading"),
    [
        ({}, "Kept 2 components", "What the components consist of"),
        ({"rotate": "promax"}, "Kept 2 components", "Rotated loadings"),
        ({"target": "y", "higher_is_better": "all"}, "predicts y", "Predictions of y"),
        ({"lower_is_better": "all", "segments": 3}, "ranks first", "Ranking on PC1"),
        ({"segments": 3, "exclude": "y"}, "3 segments", "Segments"),
    ],
)
def test_the_answer_comes_first(table, capsys, settings, lead, heading):
    result = analyze(table, **settings)
    opening, answer = (re.search(rf"(?s){part}", result.report)[0] for part in ('<p class="verdict.*?</p>', ANSWER))
    assert all(sentence in opening for sentence in result.summary["opening"] or [lead])
    assert lead in answer
    assert re.search(r"<h2>(.*?)</h2>", result.report)[1].startswith(heading)
    assert not re.search(r"--[a-z]", text_of(result))
    terminal.print_summary(result.summary)
    printed = capsys.readouterr().out
    assert lead in printed.split("\n\n")[1].splitlines()[0]
    assert "kaiser" not in printed
    rank, name, score, *_ = data_of(result)["ranking"][0]
    assert re.search(rf" {rank} +{name} +{re.escape(score)} ", printed)


def test_new_rows_get_a_verdict_and_only_the_models_k(table, capsys):
    applied = analyze(table, k=4).apply(table[:60])
    terminal.print_summary(applied.summary)
    printed = capsys.readouterr().out
    assert printed.split("\n\n")[1].startswith("Verdict")
    for said in (printed, text_of(applied)):
        assert "reference's 4 components" in said
        assert not re.search("would keep|k would be|How many components", said)


def test_a_spectrum_gets_lines_and_numbered_items_do_not():
    rng, wavelengths = np.random.default_rng(0), np.arange(900, 1000, 2)
    peaks = np.exp(-(((wavelengths - np.array([[930], [970]])) / 15) ** 2))
    spectra = pd.DataFrame(rng.normal(size=(80, 2)) * [3, 1] @ peaks + rng.normal(0, 0.01, (80, 50)))
    result = analyze(spectra.set_axis([f"{own} nm" for own in wavelengths], axis=1), standardize=False)
    points = data_of(result)["specs"]["lines"]["layer"][1]["data"]["values"]
    assert max((own for own in points if own["pc"] == "PC1"), key=lambda own: own["v"])["x"] == 930
    items = pd.DataFrame(rng.normal(size=(200, 1)) + rng.normal(0, 0.2, (200, 30))).add_prefix("q")
    assert "lines" not in data_of(analyze(items))["specs"]


@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_shares_that_sum_to_100_are_named_as_the_cause(decimals):
    amounts = np.exp(factor_table(300, 5).to_numpy() / 3)
    shares = pd.DataFrame(100 * amounts / amounts.sum(1, keepdims=True), columns=list("abcde")).round(decimals)
    said = text_of(analyze(shares))
    assert "a, b, c, d and e sum to 100" in said
    assert "share little" not in said


def test_unrelated_columns_are_still_blamed():
    notes = (analyze(np.random.default_rng(seed).normal(size=(200, 6))).summary["notes"] for seed in range(4))
    assert any("share little" in note for own in notes for note in own)


@given(
    st.lists(st.text("ab_1", max_size=6), min_size=1, max_size=8, unique=True), st.integers(0, 40), st.integers(0, 40)
)
def test_long_names_stay_distinct(parts, before, after):
    labels = shortened(["p" * before + part + "s" * after for part in parts])
    assert len(set(labels)) == len(parts)
    assert max(map(len, labels)) <= 24


@pytest.mark.parametrize("width", [1280, 375])
def test_every_section_draws_and_names_stay_text(table, browser, save, width):
    names = list(table.columns[:6])
    structure = pd.DataFrame({"indicator": names, "pillar": [MARKUP] * 3 + ["b"] * 3})
    result = analyze(table, index=save(structure), segments=3, rotate="promax", k=2)
    path = save(result.report, "report.html")

    def script(page):
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert page.locator("#ranking tbody tr").first.bounding_box()["y"] < 800
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(BROKEN_WORDS) == []
        for section in ("#pillars", "#segments", "[data-chart=levels_PC1]"):
            assert MARKUP in page.locator(section).text_content()
        for chart in ("loadings", "biplot"):
            labels = {own for own in page.locator(f"[data-chart={chart}] text").all_text_contents() if "…" in own}
            assert {label[-2:] for label in labels} == {name[-2:] for name in names}
        assert not page.locator("[data-chart=rules]").is_visible()
        page.get_by_text("what other rules would keep").click()
        page.locator("[data-chart=rules] text", has_text="kaiser").wait_for()
        assert (complaints, page.locator("main img").count()) == ([], 0)

    browser(script, viewport={"width": width, "height": 800})


@pytest.mark.parametrize(("score", "said"), [(0.89, "within one standard error of"), (0.7, "clearly behind")])
def test_a_comparison_says_how_pca_did(score, said):
    methods = [
        {"curve": np.ones(3), "name": "lasso", "k": 2, "metric": "r2", "score": 0.9, "error": 0.02},
        {"curve": np.ones(3), "name": "pca", "k": 5, "metric": "r2", "score": score, "error": 0.02},
    ]
    assert f"with 5 components, gives {score:.3f}: place 2 of 2, {said} the best" in _about_pca(methods, methods[0])


def test_the_answer_keeps_declared_directions_and_names_apart():
    table = factor_table(60, 4, factors=1).abs().assign(name=[f"Land {n}, Isles and Reefs" for n in range(60)])
    table["x1"] = table["x0"] + table["x1"] / 10
    table.iloc[:2, :4] = table.iloc[:, :4].max().to_numpy() * [[1.01], [1]]
    answer = " ".join(analyze(table, higher_is_better="x0", segments=3).summary["answer"])
    assert answer.startswith("“Land 0, Isles and Reefs” ranks first")
    assert "Here higher is better in x0. Of the columns with no declared direction" in answer
    assert "Isles or Reefs" not in answer
    assert "3 segments" in answer
