import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.errors import InputError, InputWarning
from tests.support.tables import cycle, load, load_frame, people, write


def saved(loaded):
    return Preprocessor.from_json(json.loads(json.dumps(loaded.preprocessor.to_json(), allow_nan=False)))


def test_raw_test_rows_give_exactly_the_test_inputs(tmp_path):
    frame = people(code=cycle(1, 2, 3, None, 3), day=cycle("01/02/2020", "25/02/2020", None))
    path = write(tmp_path / "t.csv", frame.to_csv(index=False, sep=";", decimal=","))
    loaded = load(path, categorical=["code"])
    test, preprocessor = loaded.dataset.test, saved(loaded)
    rows = frame.iloc[test.rows]
    bare = rows.drop(columns=["hired", "sex"])
    for data in (
        rows,
        bare.iloc[:, ::-1].assign(extra="x").rename(columns=str.upper),
        bare.to_numpy(),
        rows.to_numpy().tolist(),
        bare.to_dict("records"),
        write(tmp_path / "new.csv", bare),
    ):
        np.testing.assert_array_equal(preprocessor.transform(data), test.features)
    np.testing.assert_array_equal(preprocessor.transform(path)[test.rows], test.features)
    # Alone, a row no longer shows that its date has the day first.
    for position in range(6):
        np.testing.assert_array_equal(preprocessor.transform(bare.iloc[position])[0], test.features[position])


def test_a_file_without_a_header_may_lose_its_label_or_gain_a_header(tmp_path):
    frame = people()
    loaded = load(write(tmp_path / "t.data", frame.to_csv(index=False, header=False)), columns=list(frame))
    expected = loaded.preprocessor.transform(frame)
    for text in (
        frame.drop(columns="hired").to_csv(index=False, header=False),
        frame[["age", "pay", "job"]].to_csv(index=False, header=False),
        frame[["job", "pay", "age"]].to_csv(index=False, sep=";"),
    ):
        np.testing.assert_array_equal(saved(loaded).transform(write(tmp_path / "new.data", text)), expected)


@pytest.mark.parametrize(
    "rows",
    [
        "30,1,astronaut\n,,\n?,,clerk\n31,2,clerk\n",
        "30,1,clerk\n31,2,clerk\n,,\n?,,\n,,\n",
        "unknown,unknown,cook\n30,1,clerk\n31,2,clerk\n32,3,clerk\n",
    ],
)
def test_every_row_gets_inputs_however_little_it_holds(rows, tmp_path):
    preprocessor = load_frame(people(), numeric=["age", "pay"]).preprocessor
    with pytest.warns(InputWarning):
        inputs = preprocessor.transform(write(tmp_path / "new.csv", "age,pay,job\n" + rows))
    assert inputs.shape == (4, preprocessor.width)
    assert np.isfinite(inputs).all()


def test_no_rows_give_no_inputs():
    assert load_frame(people()).preprocessor.transform(people()[:0]).shape == (0, 5)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (people().drop(columns="pay"), "lacks a column that the model needs: 'pay'"),
        (people().rename(columns={"pay": "pays"}), "Did you mean 'pays'"),
        (people(age="old"), "row 1: 'old' in 'age' is no number"),
        (np.zeros((3, 2)), "has 2 columns, and the model takes 3: age, pay, job"),
        (np.zeros(3), "2-d array"),
    ],
)
def test_rows_that_do_not_fit_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        load_frame(people()).preprocessor.transform(data)


def test_damaged_json_is_refused():
    with pytest.raises(InputError, match="damaged"):
        Preprocessor.from_json({"version": 1, "features": [{"type": "numeric"}]})


def test_a_dataframe_needs_only_numpy_and_pandas():
    preprocessor = load_frame(people()).preprocessor
    script = (
        "import json, sys\n"
        "sys.modules.update(dict.fromkeys(['pyarrow', 'torch', 'sklearn', 'scipy', 'openpyxl', 'psutil']))\n"
        "sys.modules.update(dict.fromkeys(['bs4', 'fsspec', 'platformdirs']))\n"
        "import pandas as pd\n"
        "from fairfront_train.datasets.preprocessor import Preprocessor\n"
        "rows = pd.DataFrame({'age': ['30'], 'pay': [5.5], 'job': ['nurse']})\n"
        "print(Preprocessor.from_json(json.load(sys.stdin)).transform(rows).tolist())"
    )
    text = json.dumps(preprocessor.to_json())
    output = subprocess.check_output([sys.executable, "-c", script], input=text, text=True)
    expected = preprocessor.transform(pd.DataFrame({"age": [30], "pay": [5.5], "job": ["nurse"]}))
    assert json.loads(output) == expected.tolist()
