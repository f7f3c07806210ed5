"""What commands may write, and what they leave when they are killed."""

import errno
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest

import fairfront
from fairfront import InputError, StudyError, cli
from fairfront.exporting.writer import write_files
from fairfront.reproduction.findings import Findings
from fairfront.system.files import write_atomically
from fairfront.system.outputs import check_output
from fairfront_train.serving.files import model_folder
from tests.support import killed_export, small

FIXTURES = Path(__file__).parents[1] / "fixtures"


def filled(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def visible(folder):
    return {name: data.decode() for name, data in contents(folder).items()}


def model(version, *others):
    digests = {name.removeprefix("encoder/"): version for name in others if name.startswith("encoder/")}
    description = json.dumps({"preprocessor": {"features": [{"digests": digests}]}, "version": version})
    return {"model.json": description} | {name: version + name for name in ("model.safetensors", *others)}


FIRST = model("first", "trees-0.json.gz", "encoder/config.json", "encoder/1_Pooling/config.json")
SECOND = model("second", "README.md", "encoder/config.json", "encoder/tokenizer.json")


@pytest.fixture
def home(tmp_path, monkeypatch):
    filled(tmp_path / "study", dict.fromkeys(["study.db", "models/trial-0", "report.html"], "kept"))
    filled(tmp_path / "model", FIRST)
    filled(tmp_path, {"rows.csv": "kept", f"shared/{'a' * 32}/models/trial-3": "kept"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    return small.create(tmp_path_factory.mktemp("begun")).folder


@pytest.mark.parametrize(
    "name",
    ["study/study.db", "study/models/trial-0", "study/report.html", "model/model.json", "rows.csv",
     "model/trees-0.json.gz", "model/encoder/config.json"],
)  # fmt: skip
def test_no_other_name_for_a_kept_file_may_be_written(home, name):
    (home / "soft").symlink_to(name)
    (home / "hard").hardlink_to(name)
    (home / "deep").symlink_to("study/models")
    for out in (name, home / name, f"~/{name}", f"study/../{name}", f"deep/../../{name}", "soft", "hard"):
        with pytest.raises(InputError, match="would be overwritten"):
            check_output(out, reads=["study", "~/model", {"train": "rows.csv"}])


@pytest.mark.parametrize(
    "out",
    ["study/study.db", "study/study.db-journal", "study/database.json", "study/checkpoints/h.npy",
     "study/models", "model/README.md", f"shared/{'a' * 32}/models/trial-3"],
)  # fmt: skip
def test_a_study_or_model_that_the_command_does_not_read_is_kept_too(home, out):
    with pytest.raises(InputError, match="belongs to the"):
        check_output(out)


@pytest.mark.parametrize("out", ["study/new.csv", "study/models/best/h.npy", "model/new.csv", "README.md"])
def test_new_files_may_go_beside_kept_ones(home, out):
    check_output(out, reads=["study", "model", "rows.csv"])
    write_atomically(Path("~", out), b"new")
    assert (home / out).read_text() == "new"


def test_a_link_stays_and_its_target_keeps_its_mode(home):
    (home / "rows.csv").chmod(0o640)
    for link, target in {"link": "rows.csv", "dangling": "absent.csv"}.items():
        (home / link).symlink_to(target)
        write_atomically(home / link, b"new")
        assert (home / link).is_symlink() and (home / target).read_text() == "new"
    assert stat.S_IMODE((home / "rows.csv").stat().st_mode) == 0o640


def test_a_read_only_file_is_left_as_it_is(home):
    (home / "rows.csv").chmod(0o444)
    (home / "model/model.safetensors").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        check_output("rows.csv")
    with pytest.raises(StudyError, match="read-only"):
        write_atomically(home / "rows.csv", b"new")
    with pytest.raises(InputError, match=r"model\.safetensors is read-only"):
        write_files(SECOND, home / "model")
    assert (home / "rows.csv").read_text() == "kept" and visible(home / "model") == FIRST


def test_pipes_and_standard_output_are_written_to_and_not_replaced(tmp_path, capfd):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"piped")
        assert reader.read() == b"piped" and pipe.is_fifo()
    (tmp_path / "stdout").symlink_to("/dev/stdout")
    print("before")
    write_atomically(tmp_path / "stdout", b"after")
    assert capfd.readouterr().out == "before\nafter"


def test_report_rewrites_its_own_page_and_nothing_else(begun, tmp_path):
    other = filled(tmp_path / "other", {"study.db": "kept", "report.html": "kept"})
    (begun / "report.html").write_text("old")
    assert "<h1>" in fairfront.report(begun).read_text()
    (tmp_path / "record.html").symlink_to(begun / "study.db")
    (tmp_path / "data.html").hardlink_to(begun.parent / "data.csv")
    for out in (tmp_path / "record.html", tmp_path / "data.html", other / "report.html"):
        with pytest.raises(InputError, match="would be overwritten"):
            fairfront.report(begun, out=out)
    with pytest.raises(InputError, match=r"report\.html belongs to the study"):
        fairfront.compare(begun, begun, out=begun / "report.html")
    (tmp_path / "trials.csv").symlink_to(begun.parent / "data.csv")
    with pytest.raises(InputError, match="is the input"):
        fairfront.report(begun, paper=tmp_path)
    assert not (tmp_path / "front.csv").exists()


def test_standard_output_gets_the_file_and_no_message(begun, capfd):
    arguments = ["fairfront", "report", str(begun), "--out", "/dev/stdout"]
    with (
        patch("sys.argv", arguments),
        patch.object(cli, "signal"),
        patch.object(cli, "gc"),
        pytest.raises(SystemExit),
    ):
        cli.main()
    written, said = capfd.readouterr()
    assert written.rstrip().endswith("</html>") and said == "/dev/stdout\n"


def test_a_study_never_writes_over_its_own_data(tmp_path, in_process):
    (tmp_path / "out/logs").mkdir(parents=True)
    small.table().to_csv(data := tmp_path / "out/logs/ray.log", index=False)
    with pytest.raises(InputError, match="is the input"):
        fairfront.run(data, out=tmp_path / "out", **small.keys())
    with pytest.raises(InputError, match="is the input"):
        fairfront.reproduce("han2021", data, out=tmp_path / "out", label="hired", protected="sex")
    assert os.listdir(tmp_path / "out") == ["logs"]


def test_a_reproduction_does_not_write_through_a_link_to_its_record(home):
    (home / "study/summary.md").symlink_to("study.db")
    with pytest.raises(InputError, match=r"study\.db belongs to the study"):
        Findings("title", {}, {}).write(home / "study")
    assert (home / "study/study.db").read_text() == "kept"


def test_no_model_is_exported_into_the_files_of_a_study_or_model(home):
    for out in ("study/checkpoints", "model/encoder/inner"):
        with pytest.raises(InputError, match="belongs to the"):
            write_files(SECOND, Path(out))


def killed_exports(first, second, results):
    """The folder that each kill left, from the earliest kill to the export that ended."""
    subprocess.run([sys.executable, "-P", killed_export.__file__, first, second, results], check=True)
    return [folder / "model" for folder in sorted(results.iterdir())]


def assert_replaceable(folder):
    write_files(third := model("third"), folder)
    assert visible(folder) == third and sorted(os.listdir(folder)) == sorted(third)
    assert os.listdir(folder.parent) == [folder.name]


@pytest.mark.parametrize("first", [FIRST, {}], ids=["second export", "first export"])
def test_a_kill_at_any_file_operation_leaves_one_whole_model(tmp_path, first):
    (tmp_path / "first").mkdir()
    filled(tmp_path / "first/model", first)
    killed = killed_exports(tmp_path / "first", filled(tmp_path / "second", SECOND), tmp_path / "killed")
    found = [visible(model_folder(folder)) for folder in killed]
    before = found.index(SECOND)
    assert found == [first] * before + [SECOND] * (len(found) - before)
    assert before > 10 and len(found) - before > 1
    for folder in killed:
        assert_replaceable(folder)


def test_a_model_between_the_two_renames_loads_and_outlives_a_second_kill(tmp_path):
    old, new = (FIXTURES / name / "model" for name in ("format-1", "format-2"))
    rows = FIXTURES / "format-2/data.csv"
    shutil.copytree(old, tmp_path / "first/model")
    killed = killed_exports(tmp_path / "first", new, tmp_path / "killed")
    (between,) = (folder for folder in killed if not folder.exists())
    (tmp_path / "link").symlink_to(between)
    for name in (between, tmp_path / "link"):
        assert fairfront.predict(name, rows).equals(fairfront.predict(new, rows))

    again = killed_exports(between.parent, old, tmp_path / "again")
    found = [contents(model_folder(folder)) for folder in again]
    before = found.index(contents(old))
    assert before > 10 and found == [contents(new)] * before + [contents(old)] * (len(found) - before)

    # What a later kill leaves beside the folder must not stand in for a model that its owner deletes.
    for folder in killed[killed.index(between) + 1 :]:
        shutil.rmtree(folder)
        with pytest.raises(InputError, match="is no exported model"):
            fairfront.load_model(folder)


@pytest.mark.parametrize("side", ["old", "new"])
def test_a_folder_that_an_earlier_release_left_as_links_loads_and_is_replaced(side, tmp_path):
    stored, out = FIXTURES / "text-models-1", tmp_path / "model"
    kinds, work = {"old": "lstm", "new": "frozen"}, out / ".fairfront-switch"
    for name, kind in kinds.items():
        shutil.copytree(stored / kind, work / name)
    (work / "current").symlink_to(side)
    for name in {*contents(work / "old"), *contents(work / "new")}:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).symlink_to(os.path.relpath(work / "current" / name, (out / name).parent))
    texts = stored / "texts.txt"
    assert fairfront.predict(out, texts).equals(fairfront.predict(stored / kinds[side], texts))
    assert_replaceable(out)


def test_an_export_keeps_a_link_to_the_folder_and_the_modes(home):
    (home / "link").symlink_to("model")
    modes = {"model": 0o750, "model/encoder": 0o700, "model/model.safetensors": 0o600}
    for name, mode in modes.items():
        (home / name).chmod(mode)
    beside = sorted(os.listdir(home))
    write_files(SECOND, Path("~/link"))
    assert visible(home / "model") == SECOND and sorted(os.listdir(home)) == beside
    assert (home / "link").is_symlink()
    assert {name: stat.S_IMODE((home / name).stat().st_mode) for name in modes} == modes


def test_a_folder_that_cannot_be_swapped_is_refused_and_left_as_it_is(home):
    with patch.object(Path, "is_mount", return_value=True), pytest.raises(InputError, match="mount point"):
        write_files(SECOND, home / "model")
    with chdir("model"), pytest.raises(InputError, match="working directory"):
        write_files(SECOND, Path())
    (home / "model").chmod(0o555)
    with pytest.raises(InputError, match="read-only"):
        write_files(SECOND, home / "model")
    (home / "model").chmod(0o755)
    (home / "model/encoder/mine").symlink_to("on another disk")
    with pytest.raises(InputError, match="not just an exported model"):
        write_files(SECOND, home / "model")
    assert visible(home / "model") == FIRST


@pytest.mark.parametrize("call", ["shutil.copyfile", "os.fsync", "pathlib.Path.rename"])
def test_an_export_that_fails_leaves_the_first(call, home):
    beside = sorted(os.listdir(home))
    with (
        patch(call, side_effect=OSError(errno.ENOSPC, "No space left on device")),
        pytest.raises(StudyError, match="No space"),
    ):
        write_files(SECOND | {"README.md": home / "rows.csv"}, home / "model")
    assert visible(home / "model") == FIRST and sorted(os.listdir(home)) == beside


def test_exports_at_the_same_time_leave_one_of_their_models(tmp_path):
    models = [model(str(number), "README.md") for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda files: write_files(files, tmp_path / "model"), models))
    assert visible(tmp_path / "model") in models and os.listdir(tmp_path) == ["model"]
