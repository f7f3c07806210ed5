import re
import shlex
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest
from sklearn.metrics import r2_score

import fairfront
from fairfront.store.record import load
from fairfront_train.serving import evaluation
from tests.support import old_runtimes, small
from tests.support.attackers import brief_attackers
from tests.support.browser import chromium, new_page, watching
from tests.support.in_process_cli import exit_status
from tests.support.manual import ROOT, code_blocks
from tests.support.reviews import reviews
from tests.support.text_models import save_tiny_model
from tests.support.vectors import KEYS, WIDTH, table, vectors

ROWS = table()
TEST = ROWS[ROWS.part == "test"]
QUICK = {"extends": "default", "rounds": {"low": 2, "high": 3}, "capacity": 8}


def studied(folder, rows=ROWS, **keys):
    with small.in_process(), brief_attackers():
        fairfront.run(small.write_spec(folder, rows, **KEYS | {"space": QUICK} | keys), quiet=True)
    results = load(folder / "out")
    assert results.state == "finished" and not results.failures and not any(t.failure for t in results.trials)
    return results


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    keys = {"max_cost": 0.4, "reference_models": True, "constraints": ["probe_topic_name>=0.8"]}
    studied(folder, trials=4, audit="all", **keys)
    fairfront.export(folder / "out", trial=3, out=folder / "model")
    return folder


def test_the_simple_methods_compete_and_all_that_is_kept_has_an_interval(folder):
    results = load(folder / "out")
    plain, leace, cut, rounds = results.trials
    assert results.objectives == ["retained", "leakage"] and results.plain is plain
    assert [t.method for t in results.simple] == ["the input", "LEACE", "principal components + LEACE"]
    assert plain.test["retained"] == plain.test["neighbours"] == 1
    assert 0.4 < cut.test["retained"] < leace.test["retained"] < 1
    assert leace.test["leakage_linear"] < 0.56 < 0.8 < plain.test["leakage_linear"]
    assert rounds.test["probe_topic_name"] > plain.test["probe_topic_name"] - 0.05
    for name in ("retained", "neighbours", "probe_topic_name", "leakage_reconstruction"):
        low, high = rounds.test_scores.intervals[name]
        assert low < rounds.test[name] < high


def test_every_way_to_ship_it_gives_the_audited_vectors_in_the_inputs_coordinates(folder):
    import mlflow

    model, x = fairfront.load_model(folder / "model"), TEST.iloc[:, :WIDTH]
    h = model.transform(x)
    retained = r2_score(x, h, multioutput="variance_weighted")
    assert retained == pytest.approx(load(folder / "out").trials[3].test["retained"], abs=0.01)
    assert exit_status("encode", folder / "model", folder / "data.csv", "--out", folder / "h.npy") == 0
    fairfront.export(folder / "out", trial=3, format="onnx", out=folder / "m.onnx")
    inputs, content = {name: x[[name]].to_numpy(float) for name in x}, (folder / "m.onnx").read_bytes()
    served = [
        np.load(folder / "h.npy")[TEST.index],
        mlflow.pyfunc.load_model(str(folder / "model")).predict(x),
    ]
    served += [onnxruntime.InferenceSession(content).run(["h"], inputs)[0], model.transform(x.to_numpy())]
    for found in (*served, *(own[0] for own in old_runtimes.outputs(content, inputs))):
        np.testing.assert_allclose(found, h, atol=5e-6)
    for call in (model.predict, lambda rows: fairfront.evaluate(rows, model=folder / "model")):
        with pytest.raises(fairfront.InputError, match="is an encoder"):
            call(TEST)


def test_the_commands_speak_of_what_is_kept(folder, capsys):
    out = folder / "out"
    commands = [["inspect", folder / "study.yaml"], ["front", out], ["trials", out], ["compare", out, out]]
    commands += [["report", out, "--paper", folder / "paper"], ["status", out], ["front", out, "--csv"]]
    commands += [
        ["init", folder / "data.csv", "--task", "encoder", "--protected", "group", "--out", folder / "new"]
    ]
    commands += [["inspect", folder / "new" / "study.yaml"]]
    assert [exit_status(*command) for command in commands] == [0] * len(commands)
    said = capsys.readouterr().out + (folder / "model" / "README.md").read_text()
    assert "retained" in said and not re.search(r"(?<!balanced )accuracy|probabilit|recall|None", said)


@pytest.mark.browser
def test_the_report_speaks_of_what_is_kept(folder):
    with chromium() as browser, watching(new_page(browser), folder / "out" / "report.html") as page:
        assert "Retained variance" in page.inner_text("#dev-chart") + page.inner_text("#groups")
        assert not re.search("ccuracy|None", page.inner_text("header") + page.inner_text("#summary"))


@pytest.mark.parametrize(
    "keys",
    [{"folds": 2}, {"group_by": "person", "weight": "w", "repeats": 2, "protected": ["group", "side"]}],
    ids=lambda keys: ", ".join(keys),
)
def test_the_other_keys_of_a_study_work(tmp_path, keys):
    rows = table(600, 3).assign(w=1 + np.arange(600) % 3, side=np.where(np.arange(600) % 7 < 3, "l", "r"))
    rows = rows.assign(
        person=np.arange(600) // 8 * 4 + np.arange(600) % 4, group=rows.group.mask(rows.index % 11 == 0)
    )
    space = {"rounds": 2, "capacity": 8, "baselines": {"no adversary": {"k": 0, "eraser": "none"}}}
    drop = [name for name in ("w", "person") if name not in keys.values()]
    plain, erased = studied(tmp_path, rows, trials=2, space=space, drop=drop, **keys).points
    assert plain.dev["retained"] == 1 and 0.5 < erased.dev["retained"] < 0.95
    assert erased.dev["leakage_linear"] < plain.dev["leakage_linear"] - 0.1


def test_arrays_in_memory_keep_outliers_and_constant_columns(tmp_path):
    x, group, topic = vectors(400)
    x[:, 3], x[7, 5] = 1, 90
    with small.in_process(), brief_attackers():
        study = fairfront.run(
            x, protected=group, task="encoder", probes=topic, trials=1, out=tmp_path / "s", quiet=True
        )
        assert "probe_probe" in fairfront.export(study, out=tmp_path / "m")["test"]
    np.testing.assert_array_equal(fairfront.load_model(tmp_path / "m").transform(x), x)


def test_the_preset_wide_has_a_reason_to_keep_something_and_can_use_the_rounds(tmp_path):
    space = {"extends": "wide", "epochs": 2, "min_epoch_steps": 8, "baselines": {}, "starts": []}
    space |= {"width": [2, 16], "eraser": "rounds", "rounds": 1, "rounds_drop": 0, "rounding": 0.0}
    keys = {"task": None, "label": "Topic name", "probes": [], "space": space, "trials": 4}
    results = studied(tmp_path, ROWS[:800], **keys)
    assert results.objectives == ["accuracy", "gap", "leakage", "retained"]
    narrow, wide = (
        [t.dev["retained"] for t in results.trials if t.params["width"] == width] for width in (2, 16)
    )
    assert max(narrow) < 0.25 < 0.35 < max(wide)
    assert any("reconstruction" in name for name in results.recommended.test_scores.attackers)
    fairfront.export(tmp_path / "out", out=tmp_path / "model")
    with brief_attackers():
        honest = fairfront.evaluate(TEST, model=tmp_path / "model")
        with patch.object(evaluation, "cross_fitted", lambda split, *_: split.groups[:, None].astype("f")):
            told = fairfront.evaluate(TEST, model=tmp_path / "model")
    assert honest.metrics["leakage"] < 0.95 < told.metrics["leakage"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": None}, "--task encoder"),
        ({"objectives": ["accuracy"]}, "needs a label"),
        ({"threshold": 0.5}, "needs a label"),
        ({"prune": True}, "cannot go with"),
        ({"text": "part"}, "pretrained"),
        ({"space": "core"}, "only extend `encoder`"),
        ({"probes": ["e1"]}, "looks continuous"),
        ({"estimate_attribute": False}, "forbids"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, keys, message):
    with pytest.raises(fairfront.InputError, match=message):
        studied(tmp_path, ROWS[:200], **keys)


def test_the_tutorial_takes_texts_to_a_shipped_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = reviews(400).rename(columns={"review": "text", "liked": "label", "from": "country"})
    rows.assign(agency=rows.index % 2).drop(columns="part").to_csv("happydb.csv", index=False)
    page, encoder = (ROOT / "docs/encoder.md").read_text("utf-8"), save_tiny_model(tmp_path / "tiny")
    for block in code_blocks(page, "sh"):
        for line in block.replace("\\\n", "").replace("--trials 24", "--trials 2").splitlines():
            words = shlex.split(re.sub("sentence-transformers/[^ ]+", str(encoder), line), comments=True)
            with small.in_process(), brief_attackers():
                assert exit_status(*words[1:]) == 0
    names = {}
    exec(code_blocks(page, "python")[0], names)
    assert names["vectors"].shape == (2, np.load("clean.npy").shape[1])
