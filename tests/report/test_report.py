import csv
import json
from pathlib import Path

import pytest

from tests.support import factor_table, output

AWKWARD = ["</script><b>x", "a|b", "a.b[0]", "=1+1", 'it\'s "so"', "![x](y)", "-2+3", "www.example.com"]


@pytest.fixture(scope="module")
def summary(run, tmp_path_factory):
    table = factor_table(80, factors=3).set_axis(AWKWARD, axis=1)
    table.insert(0, "@name", [*AWKWARD, *(f"name {n}" for n in range(72))])
    table.iloc[:8, 1:] *= 3
    table["<i>kind"] = AWKWARD[:2] * 40
    table.to_csv(path := tmp_path_factory.mktemp("awkward") / "<u>.csv", index=False)
    return run(path, target="<i>kind", k=3)


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_works_offline_and_names_stay_text(summary, browser, width):
    def script(page):
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(summary["result"], "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert page.locator("[data-chart] svg").count() == page.locator("[data-chart]:visible").count() > 10
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert set(AWKWARD) <= set(page.locator("[data-chart=loadings] text").all_text_contents())

        page.locator("[data-chart=biplot] .mark-symbol.role-mark path").first.hover(force=True)
        assert "</script><b>x" in page.locator("#vg-tooltip-element.visible").inner_text()
        page.select_option("[data-axis=b]", "2")
        page.locator("[data-chart=biplot] text", has_text="PC3, ").wait_for()
        page.fill("#search", "SCRIPT><")
        assert page.locator("#ranking tbody tr").count() == 1
        assert page.locator("#ranking tbody td").nth(1).inner_text() == "</script><b>x"
        assert page.locator("main u, main img, main a, #ranking b, #vg-tooltip-element b").count() == 0
        assert (complaints, len(requests)) == ([], 1)

    browser(script, viewport={"width": width, "height": 800})


def test_csv_files_hold_no_formula_and_the_others_are_verbatim(summary):
    for path in Path(summary["result"]).glob("*.csv"):
        cells = {cell for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for cell in row}
        assert not {"=1+1", "-2+3", "@name"} & cells, path
    assert "'=1+1" in output(summary, "ranking.csv")["'@name"].tolist()
    assert output(summary, "scores.parquet")["@name"][:8].tolist() == AWKWARD
    assert json.loads(Path(summary["result"], "summary.json").read_text())["features"] == AWKWARD


def test_names_stay_text_in_markdown():
    from markdown_it import MarkdownIt

    from eigenline.report.pages.markdown import table

    tokens = MarkdownIt("commonmark").enable("table").parse(table(["name"], [[name] for name in AWKWARD]))
    cells = [token.children for token in tokens if token.type == "inline"][1:]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert ["".join(part.content for part in cell).replace("\u2060", "") for cell in cells] == AWKWARD


def test_a_long_table_is_sampled_with_its_extremes(run, save):
    table = factor_table(120_000, 4)
    table.iloc[77_777] = [60, -60, 60, 60]
    summary = run(save(table.assign(name=[f"unit {n}" for n in range(120_000)]), "long.parquet"))
    page, ranking = Path(summary["result"], "report.html").read_text(), output(summary, "ranking.csv")
    assert len(page) < 2_000_000
    assert "seeded sample" in page
    assert '{"id":"unit 77777"' in page
    assert ranking["rank"].tolist() == [*range(1, 1001), *range(119_001, 120_001)]
    scores = output(summary, "scores.parquet")
    assert scores["rank"].tolist() == scores["PC1"].rank(ascending=False, method="min").tolist()
