"""The questions that a reviewer asks of a study."""

import numpy as np
import pytest

import fairfront
from fairfront.findings.alternative import Answer, alternative
from fairfront.reporting.report.page import render_report
from fairfront.reporting.terminal.data import describe
from fairfront.store.record import load
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.manual import ROOT, code_blocks

ROWS = small.table(4000)


def test_inspect_ranks_the_columns_that_stand_in_for_each_protected_column():
    rng = np.random.default_rng(0)
    rows = ROWS.assign(shop=np.where(rng.random(len(ROWS)) < 0.8, ROWS.sex, "any"), old=ROWS.skill > 0.5)
    found = fairfront.inspect(rows, label="hired", protected=["sex", "old"], split="part")
    by_sex, by_age = (found["proxies"][name] for name in ("sex", "old"))
    assert [own["column"] for own in by_sex[:2]] == ["shop", "height"] and by_age[0]["column"] == "skill"
    # A shop names four rows in five, and heights lie 1.5 deviations apart.
    assert [own["score"] for own in by_sex] == pytest.approx([0.9, 0.773, 0.5, 0.5], abs=0.04)
    assert f"shop {by_sex[0]['score']:.0%}, height" in " ".join(describe(found).split())


def studied(folder, old):
    space = {
        "k": 0,
        "epochs": 6,
        "lr": 0.02,
        "width": 4,
        "hidden": 16,
        "baselines": {"no adversary": {"k": 0}},
    }
    keys = {
        "space": space,
        "trials": 1,
        "incumbent": "old",
        "select_rate": 0.5,
        "objectives": ["accuracy", "dp_gap"],
        "drop": ["height"],
    }
    with small.in_process(), brief_attackers():
        study = fairfront.run(small.write_spec(folder, ROWS.assign(old=old), **keys), quiet=True)
        fairfront.export(study, out=folder / "model")
    return load(study)


@pytest.mark.parametrize(
    ("bias", "answer"), [(0, Answer.NOT_SHOWN), (0.8, Answer.AT_A_COST), (3, Answer.YES)]
)
def test_the_report_and_the_card_say_whether_there_is_a_fairer_alternative_and_for_whom(
    tmp_path, bias, answer
):
    old = ROWS.skill + bias * (ROWS.sex == "Male")
    results, test = studied(tmp_path, old), ROWS[ROWS.part == "test"]
    assert alternative(results).answer is answer
    before = old[test.index] >= old[ROWS.part == "dev"].median()
    after = fairfront.load_model(tmp_path / "model").predict(test) == "yes"
    counts = results.recommended.test_scores.switched
    for group, own in counts.items():
        wanted = [((test.sex == group) & moved).sum() for moved in (after & ~before, before & ~after)]
        assert [own["gain"], own["lose"]] == pytest.approx(wanted, abs=1)
    for text in (render_report(results), (tmp_path / "model/README.md").read_text()):
        assert (
            "less discriminatory" in text
            and "{gain} and {lose} of {rows} in Female".format(**counts["Female"]) in text
        )
    assert "Proxies of sex" in render_report(results)


def test_the_recipe_explains_a_decision_in_the_users_own_columns(tmp_path, monkeypatch):
    studied(tmp_path, ROWS.skill)
    monkeypatch.chdir(tmp_path)
    ROWS[:60].to_csv("new.csv", index=False)
    (recipe,) = (
        own
        for own in code_blocks((ROOT / "docs/models.md").read_text("utf-8"), "python")
        if "shap" in own.split()
    )
    exec(recipe, names := {})
    reasons, explanation = names["reasons"], names["explanation"]
    assert sorted(reasons.columns) == ["skill", "town"] and reasons.abs().mean().idxmax() == "skill"
    chances = names["model"].predict_proba(ROWS[: len(reasons)])[:, 1]
    np.testing.assert_allclose(reasons.sum(axis=1) + explanation.base_values, chances, atol=1e-5)
