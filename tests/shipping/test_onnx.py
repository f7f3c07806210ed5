"""onnxruntime must give what the model's own folder gives."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import fairfront
from fairfront import InputError
from fairfront.cli.models import export as export_command
from fairfront_train.datasets.cells.values import read_categories, read_codes
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.datasets.tabular.features import Categorical
from fairfront_train.serving.model import read_parts
from fairfront_train.serving.onnx_file.columns import read_columns
from fairfront_train.serving.onnx_file.graph import ML, Graph
from fairfront_train.serving.onnx_file.model import to_onnx
from fairfront_train.serving.onnx_file.trees import _ensemble
from fairfront_train.user_code import UserCode
from fairfront_train.user_code.source import Source
from tests.support import old_runtimes, small
from tests.support.exports import applicants, write_model
from tests.support.manual import PAGES, code_blocks
from tests.support.tables import load, load_frame

pytestmark = pytest.mark.filterwarnings("ignore::fairfront.InputWarning")


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def feed(session, rows):
    def column(cells, kind):
        if kind == "tensor(string)":
            return cells.astype("string").fillna("").to_numpy(object)[:, None]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return np.array(cells.tolist(), float).reshape(len(cells), -1)

    return {one.name: column(rows[one.name], one.type) for one in session.get_inputs()}


def assert_agrees(folder, rows, inputs=None):
    content = to_onnx(read_parts(folder, trust_code=True), "", {})
    assert b"site-packages" not in content
    onnx.checker.check_model(content, full_check=True)
    session, model = session_of(content), fairfront.load_model(folder, trust_code=True)
    inputs = inputs or feed(session, rows)
    probabilities, predictions = session.run(["probabilities", "prediction"], inputs)
    for found, decided in [(probabilities, predictions), *old_runtimes.outputs(content, inputs)]:
        np.testing.assert_allclose(found, model.predict_proba(rows), atol=2e-5)
        assert decided.tolist() == model.predict(rows).tolist()
    assert len(set(predictions.tolist())) > 1
    for count in (0, 1):
        (alone,) = session.run(["probabilities"], {name: cells[:count] for name, cells in inputs.items()})
        np.testing.assert_allclose(alone, probabilities[:count], atol=1e-6)
    return session


def every_kind(rows=600, seed=0):
    rng, frame = np.random.default_rng(seed + 2), applicants(rows, seed)
    hired = (frame["hired"] == "yes").to_numpy()

    def telling(*values):
        """The label shows in each column, so that trees split on it and a wrong reading matters."""
        return pd.Series(values)[(rng.integers(0, len(values) - 1, rows) + hired)].reset_index(drop=True)

    return frame.assign(
        pay=np.exp(rng.normal(8 + hired, 2)).round(2),
        score=telling(-999, 3.5, 4.25, 7.0, 9.5),
        since=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9000, rows) + 3000 * hired, "h"),
        insured=rng.random(rows) < 0.3 + 0.3 * hired,
        owner=np.where(rng.random(rows) < 0.3 + 0.3 * hired, "Yes", "No"),
        code=telling("038", "38", "V45", "4.10"),
        street=telling("Straße 1", "unknown", "Café", "a|b (c)", "NA").mask(frame.index < 9, frame["skill"]),
        **{"a näme, too": telling(1, 2, None, 30)},
    )


@pytest.fixture(scope="module")
def table():
    missing = {"skill": -999, "grade": -999, "pay": [0, -5], "*": "unknown"}
    keys = {"categorical": ["grade", "code", "a näme, too"], "missing": missing}
    return load_frame(every_kind(), **keys)


@pytest.fixture(scope="module")
def new_rows():
    rng, rows = np.random.default_rng(0), every_kind(400, seed=1)
    odd = {
        "skill": [np.nan, np.inf, -np.inf, 1e300, -999],
        "pay": [np.nan, 0, -5, 1e15],
        "since": [pd.NaT, pd.Timestamp("1950-06-01")],
        "town": ["west", " NORTH ", "South.", "?", "unknown"],
        "grade": [np.nan, 7, 2.5, -999],
        "owner": ["TRUE", "n", "1", "maybe", None],
        "code": ["0038", "v45", "4.1", "4,10", None],
        "street": ["STRASSE  1", "cafe\u0301", "a", "Elm", None],
    }
    for name, values in odd.items():
        rows[name] = rows[name].mask(rng.random(len(rows)) < 0.25, pd.Series(values * len(rows)))
    return rows


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"layers": 0, "calibrate": False},
        {"table_encoder": "trees"},
        {"table_encoder": "trees", "levels": 5, "rounding": 0.25, "normalization": "batch"},
        {"table_encoder": "bins", "activation": "tanh", "head_hidden": 3},
        {"normalization": "whiten", "eraser": "leace", "activation": "leaky_relu", "reweight": "balance"},
        # A network that rounds computes in float64, which onnxruntime must have for every activation.
        {"rounding": 0.1, "normalization": "whiten", "activation": "leaky_relu", "table_encoder": "bins"},
        {"rounding": 0.1, "activation": "tanh"},
    ],
    ids=str,
)
def test_every_kind_of_column_and_of_network(tmp_path, table, new_rows, chosen):
    session = assert_agrees(write_model(tmp_path, table, **chosen), new_rows)
    names = {one.name: one.type for one in session.get_inputs()}
    assert set(names) == set(new_rows) - {"hired", "sex"}
    assert {name for name in names if "string" in names[name]} >= {"town", "code", "street"}


@pytest.mark.parametrize("chosen", [{"table_encoder": "trees"}, {"levels": 7}], ids=str)
def test_several_classes_and_groups(tmp_path, chosen):
    def rows(seed):
        frame = applicants(seed=seed)
        return frame.assign(hired=10 * np.digitize(frame["skill"], [-0.5, 0.5]))

    assert_agrees(write_model(tmp_path, load_frame(rows(0), protected=["sex", "grade"]), **chosen), rows(1))


def test_trees_of_every_shape_and_with_sets_of_every_size():
    random, x = Random(0), np.random.default_rng(0).integers(0, 70, (300, 3)).astype(float)
    x[:, 1] %= 9

    def tree(depth):
        if random.random() < 0.2 + 0.2 * depth:
            return {"leaf_value": random.random()}
        feature = random.randrange(3)
        members = random.sample(range(pool := random.choice([8, 70])), random.randint(1, pool // 2))
        split = ("==", "||".join(map(str, sorted(members)))) if feature else ("<=", 70 * random.random())
        node = dict(zip(("decision_type", "threshold"), split, strict=True))
        return node | {
            "split_feature": feature,
            "left_child": tree(depth + 1),
            "right_child": tree(depth + 1),
        }

    def value(node, row):
        if "leaf_value" in node:
            return node["leaf_value"]
        cell, cut = row[node["split_feature"]], node["threshold"]
        is_left = cell <= cut if node["decision_type"] == "<=" else f"{cell:.0f}" in cut.split("||")
        return value(node["left_child" if is_left else "right_child"], row)

    # Many small forests, since a runtime may misread only a forest's first trees.
    forests, op = [[tree(0) for _ in range(4)] for _ in range(40)], Graph(["x"])
    op.input("x", np.float64, [3], "")
    for number, forest in enumerate(forests):
        nodes = _ensemble([{"tree_structure": root} for root in forest], 1)
        op.output(f"sum {number}", op("TreeEnsemble", "x", domain=ML, n_targets=1, **nodes), np.float64, 1)
    content = op.model().SerializeToString()
    expected = [[[sum(value(root, row) for root in forest)] for row in x] for forest in forests]
    for found in [session_of(content).run(None, {"x": x}), *old_runtimes.outputs(content, {"x": x})]:
        np.testing.assert_allclose(found, expected)


def test_vectors_alone_and_beside_columns(tmp_path):
    rows = applicants()
    matrix = np.column_stack([rows[["years", "height", "skill"]], np.ones(len(rows))])
    np.savez(tmp_path / "v.npz", x=matrix, hired=rows["hired"] == "yes", sex=rows["sex"] == "Male")
    both = rows[["town", "hired", "sex"]].assign(vector=list(matrix.copy()))
    matrix[:3, 2] = np.inf, 1e9, np.nan
    assert_agrees(write_model(tmp_path / "alone", load(tmp_path / "v.npz")), matrix, {"x": matrix})
    assert_agrees(write_model(tmp_path / "both", load_frame(both)), both.assign(vector=list(matrix)))


def images_and_data(tmp_path, shape):
    rows = applicants()
    images = np.random.default_rng(0).normal(size=(len(rows), *shape))
    images[..., 0] = rows["skill"].to_numpy().reshape(-1, *[1] * (len(shape) - 1))
    np.savez(tmp_path / "v.npz", x=images, hired=rows["hired"] == "yes", sex=rows["sex"] == "Male")
    return images, load(tmp_path / "v.npz")


def test_rows_with_several_axes(tmp_path):
    images, loaded = images_and_data(tmp_path, (2, 3))
    assert_agrees(write_model(tmp_path / "model", loaded), images, {"x": images})


def with_module(folder, loaded, text):
    dataset = loaded.dataset.with_code(UserCode(Source("net.py", "Net", text)))
    write_model(folder, replace(loaded, dataset=dataset))
    (folder / "module.py").write_text(text)
    return folder


def test_a_users_own_module_is_traced_or_refused(tmp_path):
    images, loaded = images_and_data(tmp_path, (1, 3, 3))
    text = (Path(__file__).parents[2] / "examples/digits/net.py").read_text()
    folder = with_module(tmp_path / "model", loaded, text)
    assert_agrees(folder, images, {"x": images})
    with_module(folder, loaded, text.replace("layers(images)", "layers(images if images.any() else -images)"))
    with pytest.raises(InputError, match=r"torch\.onnx cannot export net:Net .*data-dependent"):
        to_onnx(read_parts(folder, trust_code=True), "", {})


@pytest.mark.parametrize(
    ("keys", "chosen"),
    [
        ({"threshold": 0.8}, {}),
        ({"threshold": 0.8, "positive": "no"}, {"levels": 8}),
        ({"select_rate": 0.15}, {"calibrate": False, "head_hidden": 3}),
    ],
    ids=str,
)
def test_the_prediction_is_the_users_decision(tmp_path, keys, chosen):
    rows, positive = applicants(seed=1), keys.get("positive", "yes")
    session = assert_agrees(write_model(tmp_path, load_frame(applicants(), **keys), **chosen), rows)
    probabilities, predictions = session.run(None, feed(session, rows))
    model = fairfront.load_model(tmp_path)
    scores, selected = probabilities[:, model.class_names.index(positive)], predictions == positive
    cut = keys.get("threshold", scores[selected].min())
    np.testing.assert_array_equal(selected, scores >= cut)
    assert (selected != (scores > 0.5)).any()


def test_a_model_of_the_first_release():
    stored = Path(__file__).parents[1] / "fixtures/format-1"
    assert_agrees(stored / "model", pd.read_csv(stored / "data.csv", parse_dates=["since"]))


WORDS = ["yes", "No", "Straße", "ǆ", "İ", "Việt", "a b", "NAN", "na", "038", "38", "0", "-1.50", "1", "x."]
MARKS = [*" \t\u00a0\u200b.,0+-?", ".0", *[""] * 10]
FORMS = [str, str.upper, str.lower, str.title, str.casefold, lambda text: text.replace(".", ",")]


@pytest.mark.parametrize("seed", range(6))
def test_a_text_is_the_category_that_the_model_reads_it_as(seed):
    random = Random(seed)
    pick, codes = random.choice, bool(seed % 2)
    words = random.sample(WORDS, 8) if seed % 3 else ["No"]
    missing = random.sample(["na", 38, "0", -1.5], pick([0, 1]))
    others = ["", "３８", "Vie\u0302\u0323t", "a  b", "true", "0", "#N/A"]
    cells = [pick(MARKS) + pick(FORMS)(pick(words + others)) + pick(MARKS) + pick(MARKS) for _ in range(60)]
    cells += ["-15e-1", " 3.8E1", "0e0", "9" * 400 + "e1"]
    train = (read_codes if codes else read_categories)(pd.Series([*words, "yes", ""] * 2), missing)
    feature = Categorical.fit("c", train, np.arange(len(train.codes)), codes)
    preprocessor = Preprocessor([feature], ReadOptions(missing=missing), [["c"]], False, [0, 1])
    op = Graph(["c"])
    op.output("inputs", read_columns(op, preprocessor).features, np.float64, feature.width)
    content, inputs = op.model().SerializeToString(), {"c": np.array(cells, object)[:, None]}
    (found,) = session_of(content).run(None, inputs)
    for (old,) in old_runtimes.outputs(content, inputs):
        np.testing.assert_array_equal(old, found)
    for cell, row in zip(cells, found, strict=True):
        assert row.tolist() == preprocessor.transform(pd.DataFrame({"c": [cell]}))[0].tolist(), repr(cell)


def test_what_onnx_cannot_hold_is_refused(tmp_path):
    rows = applicants(200)
    noted = load_frame(rows.assign(note="the panel said " + rows["hired"]), text="note")
    for loaded, chosen, message in [
        (noted, {"embedding": 4}, "the text in 'note'"),
        (load_frame(rows), {"model": "random"}, "random baseline"),
        (load_frame(rows.rename(columns={"skill": "probabilities"})), {}, "has the name of an output"),
    ]:
        with pytest.raises(InputError, match=f"cannot be exported as ONNX: .*{message}"):
            to_onnx(read_parts(write_model(tmp_path, loaded, **chosen)), "", {})


def run_the_manuals_program(rows):
    (page,) = [page for page in PAGES if page.name == "models.md"]
    (program,) = [block for block in code_blocks(page.read_text("utf-8"), "python") if "onnx" in block]
    exec(program, names := {"rows": rows})
    return names


def test_the_manuals_program_finds_columns_whatever_space_their_names_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "skill": "skill\n(0 to 9)",
        "town": " home\r\n  town ",
        "years": "years\u00a0in\tpost",
        "grade": 2020,
    }
    frame = applicants().rename(columns=names)
    frame.to_csv("rows.csv", index=False)
    folder = write_model(tmp_path / "model", load(tmp_path / "rows.csv"))
    Path("model.onnx").write_bytes(to_onnx(read_parts(folder), "", {}))
    expected = fairfront.load_model(folder).predict_proba("rows.csv")
    for rows in (frame, pd.read_csv("rows.csv")):
        np.testing.assert_allclose(run_the_manuals_program(rows)["probabilities"], expected, atol=2e-5)


def test_the_manuals_program_runs_the_exported_file(finished, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    point = fairfront.export(finished, out="model.onnx", format="onnx")
    export_command(finished, Path("model.onnx"), format="onnx")
    assert f"Replaced the model that was in model.onnx: trial {point['number']} " in capsys.readouterr().out
    rows = small.table().query("part == 'test'")
    names = run_the_manuals_program(rows)
    assert np.mean(names["prediction"] == rows["hired"]) == point["test"]["accuracy"]
    fairfront.export(finished, out="model")
    expected = fairfront.load_model("model").predict_proba(rows)
    np.testing.assert_allclose(names["probabilities"], expected, atol=2e-5)
    stored = onnx.load("model.onnx")
    metadata = {one.key: json.loads(one.value) for one in stored.metadata_props}
    assert (metadata["classes"], metadata["test"]) == (["no", "yes"], point["test"])
    assert stored.doc_string == Path("model/README.md").read_text()


def test_only_an_earlier_export_is_replaced(finished, tmp_path, monkeypatch):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    onnx.save(onnx.ModelProto(producer_name="another"), tmp_path / "mine.onnx")
    for out, message in [
        (tmp_path / "mine.csv", "already exists"),
        (tmp_path / "mine.onnx", "already exists"),
        (tmp_path, "is a folder"),
        (finished / "study.db", "belongs to the study"),
    ]:
        with pytest.raises(InputError, match=message):
            fairfront.export(finished, out=out, format="onnx")
    with pytest.raises(InputError, match="Did you mean 'onnx'"):
        fairfront.export(finished, out=tmp_path / "new", format="ONNX")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        fairfront.export(finished, out=tmp_path / "new", format="onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.csv", "mine.onnx"]


def test_the_classes_are_in_the_loaded_models_order(tmp_path):
    rows = applicants().replace("yes", "Yes")
    session = assert_agrees(write_model(tmp_path, load_frame(rows)), rows)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["Yes", "no"]
