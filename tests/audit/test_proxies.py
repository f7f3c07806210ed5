"""Whether decisions follow the group that the inputs suggest."""

import json

import numpy as np
import pandas as pd
import pytest

import fairfront
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.store.record import load
from fairfront_train.audit.proxies import ProxyTest, Suggested
from fairfront_train.audit.sampling import AttackRows
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.in_process_cli import exit_status
from tests.support.representations import schema_of

ROWS = 6000


def measured(decide, seed=0, groups=2, weighted=False):
    """The plain score rises with the group, as it does wherever there is a gap to close."""
    rng, suggested, plain, decisions = np.random.default_rng(seed), {}, {}, {}
    for name in ("dev", "test"):
        group = rng.choice(groups, ROWS, p=np.arange(1, groups + 1) / sum(range(groups + 1)))
        score, weights = rng.normal(group / 2, 1), rng.uniform(0.2, 2, ROWS) if weighted else None
        suggested[name] = Suggested(AttackRows.known(score[:, None], group, group, None, 0, weights), group)
        plain[name], decisions[name] = (np.c_[0 * score, score], None), (None, 1 * decide(score, group, rng))
    test = ProxyTest(schema_of(groups), suggested, plain)
    table = {"band": test._bands["test"], "member": group == 0, "y": decisions["test"][1], "score": score}
    return test.measure(decisions), pd.DataFrame(table | {"w": suggested["test"].rows.weights})


@pytest.mark.parametrize("cut", [-1, 0, 0.73])
def test_another_cut_of_the_plain_score_follows_nothing(cut):
    found, _ = measured(lambda score, *_: score > cut)
    assert found["value"] == 0 and found["interval"] == [0, 0]


def test_a_plain_model_that_learnt_nothing_is_no_yardstick():
    rows = AttackRows.known(np.zeros((400, 1)), *[np.arange(400) % 2] * 2, None, 0)
    each = [
        dict.fromkeys(("dev", "test"), own)
        for own in (Suggested(rows, rows.groups), (np.zeros((400, 2)), None))
    ]
    assert ProxyTest(schema_of(), *each).measure(dict.fromkeys(("dev", "test"), (None, rows.groups))) == {}


def test_noise_is_seldom_taken_for_a_proxy():
    ends = np.array(
        [measured(lambda s, _, rng: rng.normal(s) > 0, seed)[0]["interval"] for seed in range(30)]
    )
    assert np.mean((ends[:, 0] <= 0) & (ends[:, 1] >= 0)) >= 0.85


@pytest.mark.parametrize(("groups", "weighted"), [(2, False), (2, True), (4, False)])
@pytest.mark.parametrize("bonus", [-0.6, 0.6])
def test_a_bonus_is_found_and_equals_a_regression_with_an_intercept_for_each_band(groups, weighted, bonus):
    found, rows = measured(lambda score, group, _: score + bonus * (group == 0) > 0.4, 1, groups, weighted)
    excess = rows.y - (rows.score.rank(ascending=False) <= rows.y.sum())
    root, x = np.sqrt(rows.w.to_numpy(float)), np.c_[rows.member, pd.get_dummies(rows.band)]
    slope = np.linalg.lstsq(x * root[:, None], excess * root, rcond=None)[0][0]
    assert found["group"] == schema_of(groups).groups[0] and found["value"] == pytest.approx(slope, abs=1e-6)
    assert min(np.sign(bonus) * np.array(found["interval"])) > 0.1
    assert np.sign(bonus) * (found["rates"][0] - found["rates"][1]) > 0.9


def test_a_model_with_no_estimator_that_favours_a_suggested_group_says_so_everywhere(tmp_path, capsys):
    rows = small.table(4000)
    rows["height"] += 1.5 * (rows.sex == "Male")
    fixed = {"k": 1, "lambda_mmd": [30.0], "width": 4, "hidden": 16, "epochs": 6, "lr": 0.02}
    keys = {"space": fixed | {"baselines": {"no adversary": {"k": 0, "lambda_mmd": 0.0}}}, "trials": 2}
    keys |= {"estimate_attribute": False, "reference_models": True, "objectives": ["accuracy", "dp_gap"]}
    with small.in_process(), brief_attackers():
        fairfront.run(small.write_spec(tmp_path, rows, **keys, max_cost=1), quiet=True)
    results = load(tmp_path / "out")
    assert exit_status("export", tmp_path / "out", "--out", tmp_path / "model") == 0
    found = json.loads((tmp_path / "model/model.json").read_text())["follows_proxies"]
    assert found == results.proxies[1] and abs(found["value"]) > 0.1
    assert (found["value"] > 0) == (found["group"] == "Female")
    texts = [(tmp_path / name).read_text() for name in ("out/report.html", "model/README.md")]
    for text in [*texts, " ".join(closing_lines(results)), " ".join(capsys.readouterr().out.split())]:
        assert (
            "decisions follow the group that its inputs suggest" in text and "no separate estimator" in text
        )
