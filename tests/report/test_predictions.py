import numpy as np

import eigenline
from eigenline.report.sentences.predictions import with_score
from tests.support import factor_table


def test_the_report_draws_the_confusion_matrix_and_predicted_against_observed(browser, tmp_path):
    table = factor_table(120)
    classes = eigenline.analyze(table.assign(y=np.where(table["x0"] > 0, "<b>up", "down")), target="y")
    numbers = eigenline.analyze(table[:80], target="x0").apply(table[80:])

    def look(page):
        found = []
        for result, chart, marks in ((classes, "confusion", "text"), (numbers, "predicted", "symbol")):
            (path := tmp_path / f"{chart}.html").write_text(result.report, encoding="utf-8")
            page.goto(path.as_uri())
            (drawn := page.locator(f"[data-chart={chart}] .role-mark.mark-{marks} > *")).first.wait_for()
            found.append(drawn.all_text_contents())
        return found

    cells, points = browser(look)
    assert list(map(int, cells)) == [rows for row in classes.summary["prediction"]["confusion"] for rows in row if rows]
    assert len(points) == 40


def test_the_headline_of_a_prediction_has_its_score():
    table = factor_table(120).assign(noise=np.random.default_rng(5).normal(size=120))
    fitted = eigenline.analyze(table[:80], target="x0")
    assert with_score(fitted.summary).startswith(f"R² {fitted.summary['prediction']['held_out']['r2']:.3f}")
    applied = fitted.apply(table[80:]).summary
    assert with_score(applied).startswith(f"{applied['verdict']}; R² {applied['prediction']['scores']['r2']:.3f}")
    unknown = fitted.apply(table[80:].drop(columns="x0")).summary
    assert with_score(unknown) == unknown["verdict"]
    assert with_score(eigenline.analyze(table, target="noise").summary).startswith("noise cannot be predicted")
