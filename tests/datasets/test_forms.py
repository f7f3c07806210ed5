"""A table saved in any form is read as the same table."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from fairfront_train.datasets.cells.table import ReadRequest
from fairfront_train.datasets.reading import read_table
from fairfront_train.errors import InputError, InputWarning
from tests.support.tables import assert_same_study, cycle, load, load_frame, people, warning, write

AWKWARD = ["NA", "None", "São Tomé", "a, b", 'say "hi"', "x;y", "two\nlines", "it's", "€", "# 1", "a|b"]
# The pairs of decimal mark and thousands separator.
NOTATIONS = [(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")]


def random_table(random):
    rows = int(random.integers(44, 52))
    days = pd.to_timedelta(random.integers(0, 9000, rows), "D")
    frame = people(
        rows,
        seed=int(random.integers(1000)),
        debt=random.integers(-20, 20, rows) * 500,
        score=np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows).round(4)),
        place=random.choice([*random.choice(AWKWARD, 4, replace=False), None], rows),
        born=pd.Timestamp("1980-01-01") + days,
    )
    return frame[random.permutation(frame.columns)]


def save_as_text(frame, random, folder):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    (mark, thousands), missing = pick(*NOTATIONS), pick("", "?")
    dates = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ")
    separator = pick(",", ";", "\t", "|", " ")

    def cell(name, value):
        if pd.isna(value):
            return "?" if separator == " " else missing
        if name == "born":
            return value.strftime(dates)
        if name in ("sex", "hired"):
            return pick(value, value, value.upper(), value.lower() + " ")
        if isinstance(value, str):
            return value
        return f"{value:,}".translate({ord(","): thousands, ord("."): mark})

    rows = [[cell(name, value) for name, value in row.items()] for row in frame.to_dict("records")]
    keys, header = {}, [pick(name, name.upper(), f" {name} ") for name in frame]
    if pick(True, False, False):
        keys = {"columns": list(frame)}
    elif pick(True, False):
        rows = [["", *header], *([index, *row] for index, row in enumerate(rows))]
    else:
        rows = [header, *rows]
    rows.insert(int(random.integers(2, len(rows))), [])
    rows = pick([], [["Applicants"], []], [["# Exported today"]]) + rows + pick([], [[]], [["Source:HR"]])
    text = io.StringIO()
    quoting, end = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("\n", "\r\n", "\r")
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    encoding = pick("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
    content = text.getvalue().replace("\n", end).encode(encoding)
    if encoding in ("utf-16-le", "utf-16-be"):
        # These write no byte-order mark, so the user has to name them.
        keys["encoding"] = encoding
    path = folder / pick("t.csv", "t.txt", "t.csv.gz", "t.zip")
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("export/t.csv", content)
            archive.writestr("__MACOSX/export/._t.csv", "")
    else:
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path, keys


@pytest.mark.parametrize("seed", range(150))
def test_random_tables_in_random_text_forms(seed, tmp_path):
    random = np.random.default_rng(seed)
    frame = random_table(random)
    path, keys = save_as_text(frame, random, tmp_path)
    assert_same_study(load(path, **keys), load_frame(frame))


def save_as_arff(frame, path):
    def cell(value):
        if pd.isna(value):
            return "?"
        escaped = str(value).replace("'", "\\'").replace("\n", "\\n")
        return escaped if isinstance(value, int | float) else f"'{escaped}'"

    lines = ["% A comment", "@RELATION t"]
    lines += [
        f"@ATTRIBUTE '{name}' {'real' if frame[name].dtype.kind in 'if' else 'string'}" for name in frame
    ]
    lines += ["@DATA", *(", ".join(map(cell, row.values())) for row in frame.to_dict("records"))]
    write(path, "\n".join(lines))


def save_as_arrays(frame, path):
    arrays = {name: frame[name].to_numpy() for name in frame}
    texts = {name: frame[name].fillna("").to_numpy(str) for name in frame if arrays[name].dtype == object}
    np.savez(path, **(arrays | texts))


SAVERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso", indent=1),
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "arff": save_as_arff,
    "npz": save_as_arrays,
}


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("seed", range(4))
def test_random_tables_in_other_formats(seed, suffix, tmp_path):
    frame = random_table(np.random.default_rng(seed))
    SAVERS[suffix](frame, tmp_path / f"t.{suffix}")
    assert_same_study(load(tmp_path / f"t.{suffix}"), load_frame(frame))


HEADER, BODY = people().to_csv(index=False, lineterminator="\n").split("\n", 1)
CLEAN = f"{HEADER}\n{BODY}"


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        (f"X1,X2,X3,X4,Y\n{CLEAN}", {}),
        (f"Applicants,,,,\n,,,,\n{CLEAN},,,,\n,,,,\n", {}),
        (f"sep=,\n{CLEAN}", {}),
        (f"# {CLEAN}", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (f"{HEADER}\n" + BODY.replace("\n", ",\n"), {}),
        (f"{HEADER},\n{BODY}", {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace(",", "    "), {}),
        (CLEAN.replace("clerk", '"clerk" '), {}),
        (HEADER + "\n" + "".join(f"r{n},{line}\n" for n, line in enumerate(BODY.splitlines())), {}),
        (f"{HEADER}\nyears,EUR,,,\n{BODY}", {"row of names or units": 1}),
        (f"{CLEAN}Total,99999,,,\n", {"row of totals": 1}),
        (f"{CLEAN}{HEADER}\n", {"repeated header": 1}),
        (f"{CLEAN}(120 rows)\n", {"comment or footnote": 1}),
        (f"{CLEAN}30,1,clerk,Male,?\n", {"no label": 1}),
    ],
    ids=range(16),
)
def test_what_surrounds_a_table(text, dropped, tmp_path):
    loaded = load(write(tmp_path / "t.csv", text))
    assert_same_study(loaded, load_frame(people()))
    assert loaded.summary["dropped"] == dropped


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", HEADER, "t.csv has no rows"),
        ("t.csv", BODY, "no header, name its columns"),
        ("t.csv", CLEAN.replace("sex", "sexe"), "Did you mean 'sexe'"),
        ("t.csv", f"{CLEAN}1,2,3\n", "t.csv, line 122 has 3 fields where the table has 5"),
        ("t.csv", f"{CLEAN}1,2,a,b,Male,no\n", "line 122 has 6 fields"),
        ("t.csv", f"{CLEAN}stray\n{BODY}", "line 122 has 1 fields"),
        ("t.csv", f'{CLEAN}1,2,clerk,Male,"no\n{BODY}', "line 122: a quoted value does not end"),
        ("t.csv", CLEAN.replace("job", "sex"), "two different columns named 'sex'"),
        ("t.csv", "version https://git-lfs.example/spec\n", "Git LFS pointer"),
        ("t.csv", bytes(range(256)), "no text file"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-30], "cannot be read as a .gz file"),
        ("t.zip", CLEAN, "cannot be read as a .zip file"),
        ("t.parquet", CLEAN, "cannot be read as Parquet"),
        ("t.xlsx", b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        ("t.xls", b"\xd0\xcf\x11\xe0 and no more", "cannot be read as a workbook"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2 is no JSON"),
        ("t.jsonl", '{"a": 1}\n7\n', "line 2 is no object"),
        ("t.json", people().to_json(), "saved column by column"),
        ("t.arff", "@relation t\n@attribute a real\n@data\n{0 1}\n", "sparse ARFF"),
        ("t.npy", CLEAN, "cannot be read as a NumPy file"),
        ("t.pkl", "", "never loaded"),
    ],
    ids=range(22),
)
def test_a_bad_file_is_refused_with_its_cause(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / name, content))


def test_a_wrong_path_gets_the_nearest_name(tmp_path):
    write(tmp_path / "people.csv", CLEAN)
    with pytest.raises(InputError, match=r"Did you mean 'people\.csv'"):
        load(tmp_path / "peple.csv")


def test_quotes_in_a_tsv_may_be_text(tmp_path):
    path = write(tmp_path / "t.tsv", 'a\tb\n1\t"so it\n2\tgoes"\n3\t"on" and on\n')
    assert read_table(path, ReadRequest()).columns["b"].tolist() == ['"so it', 'goes"', '"on" and on']


def test_repeated_names_stay_apart_and_a_copy_of_the_label_is_no_input(tmp_path):
    frame = people()
    frame = pd.concat([frame, frame[["hired"]], people(seed=1)[["age"]]], axis=1)
    summary = load(write(tmp_path / "t.csv", frame)).summary
    assert list(summary["features"]) == ["age", "pay", "job", "age.1"]
    assert summary["left_out"] == {"hired.1": "a copy of hired"}


def test_columns_replace_a_header(tmp_path):
    path = write(tmp_path / "t.csv", f"a,b,c,d,e\n{BODY}")
    assert_same_study(load(path, columns=HEADER.split(",")), load_frame(people()))
    with pytest.raises(InputError, match="has 5 columns, and `columns` names 2"):
        load(path, columns=["sex", "hired"])


def test_without_a_header_no_line_is_passed_over_in_silence(tmp_path):
    loaded = load(write(tmp_path / "t.csv", f"Applicants\n{BODY}"), columns=HEADER.split(","))
    assert (loaded.summary["rows"], loaded.summary["dropped"]) == (120, {"line above the table": 1})


def test_an_encoding_that_cannot_be_detected_is_a_setting(tmp_path):
    path = write(tmp_path / "t.csv", people(sex=cycle("жен", "муж")).to_csv().encode("cp1251"))
    assert warning(load(path), "Windows-1252", "`encoding`")
    assert load(path, encoding="cp1251").dataset.schema.groups == ["жен", "муж"]


def test_the_sheet_with_the_columns_is_found_unless_two_have_them(tmp_path):
    def book(**sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "t.xlsx"

    assert load(book(notes=pd.DataFrame({"Read me": [1]}), data=people(60))).summary["rows"] == 60
    with pytest.raises(InputError, match=r"several sheets.*`sheet: old`"):
        load(book(old=people(60), new=people(64)))
    assert load(tmp_path / "t.xlsx", sheet="new").summary["rows"] == 64


def test_a_changed_cell_changes_its_part_of_the_fingerprint_alone():
    frame = people()
    before = load_frame(frame).fingerprint
    for column, value in (("pay", 1.5), ("job", "cook")):
        changed = frame.copy()
        changed.loc[5, column] = value
        after = load_frame(changed).fingerprint
        assert [part for part in before if before[part] != after[part]] == [f"column {column}"]


QUESTIONS = "Your age?,Your pay?,Your job?,Your sex?,Were you hired?"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in range(5))


@pytest.mark.parametrize(
    "rows",
    [[QUESTIONS, IMPORT_IDS], [",Open-Ended Response,clerk,Response,Response"], [QUESTIONS, "y,EUR,,,"]],
)
def test_the_further_header_rows_of_a_survey_are_skipped(rows, tmp_path):
    path = write(tmp_path / "t.csv", "\n".join([HEADER, *rows, BODY]))
    loaded = load(path)
    assert_same_study(loaded, load_frame(people()))
    assert loaded.summary["dropped"] == {"row of names or units": len(rows)}
    with pytest.warns(InputWarning, match="skipped line"):
        assert len(loaded.preprocessor.transform(path)) == 120


def test_a_header_row_that_cannot_be_told_from_data_is_named(tmp_path):
    frame = pd.read_csv(io.StringIO("\n".join([HEADER, QUESTIONS, BODY])))
    for data in (frame, write(tmp_path / "t.csv", frame[["job", "sex", "hired"]])):
        with pytest.raises(InputError, match=r"(row 1|line 2) seems to be an extra header row"):
            load_frame(data)


@pytest.mark.parametrize(
    "cells", [["late; gone", *"abc" * 9], ["a, b", "c|d", "e\tf", "g"], ["a; b", "c; d"]]
)
def test_a_file_of_one_column_has_no_separator(cells, tmp_path):
    path = write(tmp_path / "t.csv", "\n".join(["Text", *cells, '"x, ""y"""']))
    assert read_table(path, ReadRequest(wanted=["text"])).columns["Text"].tolist() == [*cells, 'x, "y"']


@pytest.mark.parametrize("body", ['"1","a"\n"2","b"\n"3","c"\n', "a,\nb,\nc,\n"])
def test_row_names_and_trailing_separators_are_no_part_of_a_lone_column(body, tmp_path):
    table = read_table(write(tmp_path / "t.csv", f"text\n{body}"), ReadRequest(wanted=["text"]))
    assert table.columns["text"].tolist() == ["a", "b", "c"]
