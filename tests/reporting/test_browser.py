import shlex
from dataclasses import replace

import pytest

from fairfront.findings.measurements import retrained
from fairfront.reporting.comparison import Comparison
from fairfront.reporting.formats import cell, percent
from fairfront.reporting.report.page import write_report
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront_train.metrics import LOSS
from fairfront_train.targets.classes.metrics import METRICS
from tests.support.browser import chromium, new_page, plotted, point_on_screen, watching
from tests.support.made_up import repeated_stages
from tests.support.results import HOSTILE, compared_results, synthetic_results

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def laptop(browser):
    """Shared, since a new window costs more than a test."""
    return new_page(browser)


@pytest.fixture
def show(laptop, tmp_path):
    return lambda results, page=laptop: watching(page, write_report(results, tmp_path / "report.html"))


def heading(page):
    return page.inner_text("#details h3")


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def cut_cells(page, tables):
    """The cells that lie partly beyond the edge of their table's box, or whose text does not fit them."""
    script = """cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1
        || cell.getBoundingClientRect().right > cell.closest('.scroll').getBoundingClientRect().right + 1
    ).map(cell => cell.innerText)"""
    cells = page.locator(tables).locator("td")
    assert cells.count()
    return cells.evaluate_all(script)


def test_a_reader_finds_the_front_and_chooses_a_model(show):
    results = synthetic_results()
    front = sorted(trial.number for trial in results.front)
    doubted = next(trial for trial in results.front if doubt_sentences(results, trial))
    with show(results) as page:
        assert plotted(page, "#dev-chart", "solid") == plotted(page, "#test-chart", "solid") == front
        assert plotted(page, "#dev-chart", "faint") == [
            t.number for t in results.usable if t.number not in front
        ]
        labels = page.locator("#dev-chart .annotation-text").all_text_contents()
        assert {"chance", "label alone", "raw input", "recommended", "no adversary"} <= set(labels)
        assert page.locator("#test-chart .textpoint").all_text_contents() == ["†"]
        assert heading(page).startswith(f"Trial {results.recommended.number}:")
        assert cell(retrained(results.recommended, results.goals)["leakage"]) in page.inner_text("#details")

        page.mouse.click(*point_on_screen(page, "#dev-chart", doubted.number))
        page.wait_for_selector(f"#details h3:has-text('Trial {doubted.number}:')")
        details = page.inner_text("#details")
        export = f"fairfront export /studies/census --study-id {results.id} --trial"
        assert f"{export} {doubted.number} --out MODEL" in details
        assert f"{export} {results.recommended.number} --out MODEL" in page.inner_text("#summary")
        assert doubt_sentences(results, doubted)[0] in details
        assert "\t12.0 10.0 to 14.0" in details and "rate_" not in details
        assert f"lambda_adv\n{doubted.params['lambda_adv']:.4g}" in details
        assert (
            f"mlp_whitened\t{percent(doubted.dev['leakage'])}\t{percent(doubted.test['leakage'])}" in details
        )
        for name, group in doubted.test_scores.by_group.items():
            (row,) = (line for line in details.splitlines() if line.startswith(f"{name}\t"))
            assert percent(group["accuracy"]) in row.split("\t")
        assert page.locator("#details .curve .js-line").count() == len(doubted.curves)

        page.click("#pairs >> text=Accuracy vs gap")
        assert page.text_content("#dev-chart .xtitle").startswith("Gap")
        for chart in ("#adversary-chart", "#knob-capacity", "#knob-lambda_adv"):
            drawn = plotted(page, chart, "solid") + plotted(page, chart, "faint")
            assert sorted(drawn) == [trial.number for trial in results.usable if trial.params["k"]]
        buttons = page.locator("#dev-chart .modebar-btn").evaluate_all("all => all.map(b => b.dataset.title)")
        assert len(buttons) == 2 and not any("share" in name.lower() for name in buttons)
        assert fits_the_screen(page)


def test_constraints_choose_on_dev_and_say_when_test_disagrees(show):
    results = synthetic_results(12)
    next(t for t in results.usable if t not in results.front and not t.baseline).dev["accuracy"] = 0.5
    trial = next(t for t in results.front if t.test["leakage"] > t.dev["leakage"] + 0.001)
    with show(results) as page:
        assert "beyond the axes: 1;" in page.inner_text("#outside")
        for bound in (trial.dev["leakage"] + 1e-7, trial.dev["leakage"] - 1e-7, 0.99):
            page.fill("#constraint-leakage", f"{100 * bound:.8f}")
            meeting = [t for t in results.eligible if t.dev["leakage"] <= bound]
            best = max(meeting, key=lambda t: t.dev["accuracy"])
            assert heading(page).startswith(f"Trial {best.number}:")
            assert ("misses them" in page.inner_text("#best")) == (best.test["leakage"] > bound)
            assert plotted(page, "#dev-chart", "solid") == sorted(t.number for t in results.front)
            struck = sorted(t.number for t in results.front if t not in meeting)
            assert plotted(page, "#dev-chart", "struck") == plotted(page, "#test-chart", "struck") == struck
            assert page.is_visible("#struck") == bool(struck)
        page.fill("#constraint-leakage", "1")
        assert page.inner_text("#best") == "No model meets these constraints on dev rows: leakage ≤ 1.0%."
        assert page.locator("#details .command, tr.selected").count() == 0 and "trial=" not in page.url
        page.select_option("#trial-picker", str(trial.number))
        assert "misses the constraints above" in page.inner_text("#details")


def test_the_address_keeps_the_view_and_a_wrong_one_does_no_harm(laptop, tmp_path):
    results = synthetic_results(6)
    chosen = next(trial.number for trial in results.usable if trial is not results.recommended)
    path = write_report(results, tmp_path / "report.html")
    with watching(laptop, path, "#axes=<b>&max_gap=1e999&max_leakage=x&trial=77") as page:
        assert heading(page).startswith(f"Trial {results.recommended.number}:") and page.is_hidden("#best")
        page.click("#pairs >> text=Accuracy vs gap")
        page.fill("#constraint-gap", "50")
        page.select_option("#trial-picker", str(chosen))
        shared = f"{path.as_uri()}#axes=accuracy-gap&max_gap=50&trial={chosen}"
        assert page.url == shared
        page.click("header a[href='#data']")
        page.wait_for_url(shared)

        with page.expect_event("load"):
            page.evaluate("location.hash = 'max_leakage=1'")
        assert heading(page) == "No model meets these constraints"
        assert page.input_value("#constraint-gap") == ""
        page.goto("about:blank")
        page.goto(shared)
        assert heading(page).startswith(f"Trial {chosen}:") and page.input_value("#constraint-gap") == "50"
        assert page.text_content("#dev-chart .xtitle").startswith("Gap")


def test_hostile_names_stay_text_and_a_phone_can_tap_a_point(show, browser):
    results = synthetic_results(9, hostile=True)
    named = replace(results.trials[1], baseline="<b>mine</b> %{x} $a$")
    results = replace(results, trials=[results.trials[0], named, *results.trials[2:]])
    with show(results, new_page(browser, phone=True)) as page:
        assert page.text_content("h1") == HOSTILE["name"].replace("\x1b", "\\x1b")
        text = page.text_content("main") + page.text_content("header")
        for name in (HOSTILE["label"], HOSTILE["protected"], HOSTILE["failure"], *HOSTILE["classes"]):
            assert name in text
        assert all(group in page.text_content("#details") for group in HOSTILE["groups"])
        assert named.baseline in page.text_content("#dev-chart")
        assert shlex.split(page.text_content("#details .command"))[2] == HOSTILE["folder"]
        assert page.locator("img, a[href='x'], svg[onload]").count() == 0
        assert page.evaluate("window.hacked") is None
        assert fits_the_screen(page) and cut_cells(page, "#front-table, #details table") == []

        target = next(trial for trial in reversed(results.front) if trial is not results.recommended)
        page.touchscreen.tap(*point_on_screen(page, "#dev-chart", target.number))
        page.wait_for_selector(f"#details h3:has-text('Trial {target.number}:')")


@pytest.mark.parametrize(
    ("results", "solid", "words"),
    [
        (synthetic_results(1, state="interrupted"), None, "No trial is complete"),
        (synthetic_results(1, objectives=["leakage"]), [0], "the only model to choose from"),
        (synthetic_results(4, constraints=["leakage<=0.1"]), [], "No model meets leakage<=0.1"),
    ],
    ids=["no finished trial", "one trial and objective", "empty front"],
)
def test_the_smallest_studies_make_sense(show, results, solid, words):
    with show(results) as page:
        assert words in page.inner_text("#summary")
        assert (plotted(page, "#dev-chart", "solid") if page.locator("#front").count() else None) == solid
        assert not any(
            word in page.inner_text("main").split() for word in ("NaN", "undefined", "null", "None")
        )


def test_a_comparison_overlays_the_fronts(laptop, tmp_path):
    studies = [synthetic_results(8, hostile=True), synthetic_results(8, seed=1, state="running")]
    path = tmp_path / "compare.html"
    path.write_text(Comparison(studies).to_html(), encoding="utf-8")
    with watching(laptop, path) as page:
        assert plotted(page, "#dev-chart", "solid") == sorted(t.number for s in studies for t in s.front)
        assert plotted(page, "#test-chart", "solid") == sorted(t.number for t in studies[0].front)
        page.mouse.move(*point_on_screen(page, "#test-chart", studies[0].front[-1].number))
        assert "</script></title><img src=x" in page.text_content("#test-chart .hovertext")
        assert "census has not finished" in page.inner_text("#summary")
        assert "not ranked" in page.inner_text("#verdict")
        assert page.locator("img").count() == 0


def test_a_running_report_refreshes_where_the_reader_left_it(show, laptop, tmp_path):
    laptop.clock.install()
    with show(synthetic_results(6, state="running")) as page:
        assert "not been scored on test rows" in page.inner_text("#summary")
        assert page.locator("#test-chart").count() == 0
        assert "epoch 12" in page.inner_text("#running")
        assert page.locator("#running polyline").first.evaluate("line => line.points.length") == 12
        page.uncheck("#live")
        page.click("#pairs >> text=Accuracy vs gap")
        page.fill("#constraint-gap", "50")
        page.select_option("#trial-picker", "1")
        page.evaluate("Plotly.relayout('dev-chart', {'xaxis.range': [5, 15]}) && null")
        page.evaluate("scrollBy(0, document.getElementById('models').getBoundingClientRect().top + 30)")
        write_report(synthetic_results(14), tmp_path / "report.html")
        page.clock.fast_forward(60_000)
        assert page.evaluate("history.state") is None and not page.is_checked("#live")

        page.evaluate("document.getElementById('live').checked = true")
        page.clock.fast_forward(60_000)
        page.wait_for_selector("body[data-drawn] #test-chart")
        assert heading(page).startswith("Trial 1:")
        assert page.input_value("#constraint-gap") == "50"
        assert page.locator("#dev-chart").evaluate("chart => chart.layout.xaxis.range") == [5, 15]
        assert page.text_content("#test-chart .xtitle").startswith("Gap")
        assert page.locator("#models").bounding_box()["y"] == pytest.approx(-30, abs=2)
        assert page.locator("#live, #running").count() == 0


def test_the_scripts_obey_a_unit_that_is_no_percentage(show, monkeypatch):
    monkeypatch.setitem(METRICS, "gap", replace(METRICS["gap"], unit=LOSS))
    results = synthetic_results()
    best, least = results.recommended, min(results.usable, key=lambda trial: trial.dev["gap"])
    with show(results) as page:
        assert f"Gap\t{best.dev['gap']:.3f}\t{best.test['gap']:.3f}" in page.inner_text("#details")
        page.click("#pairs >> text=Accuracy vs gap")
        assert page.text_content("#dev-chart .xtitle") == "Gap (lower is better)"
        low, high = page.locator("#dev-chart").evaluate("chart => chart.layout.xaxis.range")
        assert low < best.dev["gap"] < high < 1
        page.fill("#constraint-gap", repr(least.dev["gap"]))
        assert heading(page).startswith(f"Trial {least.number}:")
        assert f"gap {least.dev['gap']:.3f}," in page.inner_text("#best")


def test_reference_models_are_charted_and_a_limit_names_the_column_that_breaks_it(show):
    results = compared_results(columns=True)
    names = sorted(model.name for model in results.reference_models)
    with show(results) as page:
        page.click("#pairs >> text=Accuracy vs gap")
        for chart in ("#dev-chart", "#test-chart"):
            assert plotted(page, chart, "references") == names
            labels = page.locator(f"{chart} .annotation-text").all_text_contents()
            assert {*names, "shuffled groups"} <= set(labels)
        assert "Leakage bound\t–\t58.9" in page.inner_text("#details")
        assert "chance 25.0%" in page.inner_text("#constraints")
        page.fill("#constraint-leakage", "60")
        assert page.inner_text("#best").endswith("(chance 50.0%). The column sex alone breaks the limit.")
        assert "caution" in page.get_attribute("#best", "class")
        size = page.viewport_size
        page.set_viewport_size({"width": 360, "height": 800})
        cut = cut_cells(page, "#front-table, #differences, #details table")
        right = page.locator("#trial-picker").evaluate("picker => picker.getBoundingClientRect().right")
        page.set_viewport_size(size)
        assert cut == [] and right <= 360


def test_with_repeats_the_report_draws_means_and_lists_their_seeds(show):
    with show(repeated_stages()[-1]) as page:
        assert (plotted(page, "#dev-chart", "solid"), plotted(page, "#dev-chart", "faint")) == ([3], [0])
        bars = page.locator("#dev-chart").evaluate("c => c.data.find(t => t.name === 'spread').error_y.array")
        assert bars[0] == pytest.approx(3.6, abs=0.01)
        assert "81.0 ± 3.6" in page.inner_text("#front-table") and "81.0 ± 3.6" in page.inner_text("#details")
        assert page.inner_text("#details h3").startswith("Trials 3–5 (mean)")
        page.click("#row-0")
        assert "99.0" in page.inner_text("#seeds") and "--trial 0" in page.inner_text("#details .command")


def test_a_shared_link_offers_only_a_model_within_its_limit_which_may_be_a_fraction(laptop, tmp_path):
    results = synthetic_results()
    path, limit = write_report(results, tmp_path / "report.html"), results.recommended.dev["leakage"] - 0.001
    within = sorted((t for t in results.front if t.dev["leakage"] <= limit), key=lambda t: t.dev["accuracy"])
    assert len(within) > 1
    views = {
        f"max_leakage={100 * limit}&trial={within[0].number}": within[0],
        f"max_leakage={limit}&trial={results.recommended.number}": within[-1],
        f"trial={within[0].number}": within[0],
    }
    for fragment, wanted in views.items():
        laptop.goto("about:blank")
        with watching(laptop, path, f"#{fragment}") as page:
            page.reload()
            assert f"--trial {wanted.number} " in page.inner_text("#export")
            assert f"trial {wanted.number}" in page.inner_text("#shared")
    laptop.goto("about:blank")
    with watching(laptop, path, "#max_leakage=0.01") as page:
        assert page.is_hidden("#export") and "1.0%" in page.inner_text("#shared")


def test_the_first_screen_has_three_sentences_and_its_terms_and_each_knob_is_told(show):
    with show(compared_results()) as page:
        assert len(page.inner_text("#lead").split(". ")) == 3
        terms = page.locator("#summary dt").all_inner_texts()
        assert {"MMD", "teacher", "levels", "removal", "control", "leakage"} <= set(terms)
        assert page.locator("#effects code").all_inner_texts() == [
            "capacity",
            "lambda_adv",
            "k",
            "lambda_diff",
        ]
        assert "too few to judge" in page.inner_text("#effects")


def test_a_setting_that_mattered_has_a_direction_and_a_chart(show):
    results = synthetic_results()
    ranks = {t.number: rank for rank, t in enumerate(sorted(results.usable, key=lambda t: t.dev["leakage"]))}
    changed = {
        "lambda_mmd": lambda n: 100 / (1 + n),
        "reweight": lambda n: "none" if 2 * n > len(ranks) else "balance",
    }
    trials = [
        replace(t, params=t.params | {name: value(ranks.get(t.number, 0)) for name, value in changed.items()})
        for t in results.trials
    ]
    with show(replace(results, trials=trials)) as page:
        said = page.locator("#effects li", has_text="lambda_mmd").inner_text()
        assert "a higher value" in said and "lower leakage" in said
        for name in changed:
            assert page.locator(f"#knob-{name} .point").count() == len(results.usable)


def test_a_point_under_a_reference_mark_or_a_label_takes_its_click(show):
    results = compared_results()
    best = results.recommended
    models = [replace(m, dev_scores=best.dev_scores) for m in results.reference_models]
    with show(replace(results, reference_models=models)) as page:
        page.select_option("#trial-picker", "0")
        page.mouse.click(*point_on_screen(page, "#dev-chart", best.number))
        page.wait_for_selector(f"#details h3:has-text('Trial {best.number}:')")
        styles = "nodes => nodes.map(node => getComputedStyle(node).pointerEvents)"
        assert set(page.locator("#dev-chart .annotation rect").evaluate_all(styles)) == {"none"}


@pytest.mark.parametrize("phone", [False, True])
def test_four_groups_are_all_in_view_and_a_phone_has_no_box_that_scrolls(show, browser, phone):
    results = synthetic_results()

    def with_four(scores):
        groups = {f"{name} & {age}": own for name, own in scores.by_group.items() for age in ("young", "old")}
        return replace(scores, by_group=groups)

    trials = [replace(t, test_scores=t.test_scores and with_four(t.test_scores)) for t in results.trials]
    with show(replace(results, trials=trials, state="interrupted"), new_page(browser, phone=phone)) as page:
        assert page.locator("#groups tbody tr").count() == 4 and cut_cells(page, "#groups") == []
        boxes = page.locator(".scroll" if phone else "#groups .scroll")
        assert not any(boxes.evaluate_all("all => all.map(box => box.scrollHeight > box.clientHeight + 1)"))
        assert fits_the_screen(page) and page.inner_text("#resume") == "fairfront resume /studies/census"
