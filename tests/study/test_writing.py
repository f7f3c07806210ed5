"""What commands may write, and what they leave when they are killed."""

import errno
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import fairfront
from fairfront import InputError, StudyError, cli
from fairfront.exporting.writer import write_files
from fairfront.reproduction.findings import Findings
from fairfront.system.files import write_atomically
from fairfront.system.folders import WORK
from fairfront.system.outputs import check_output
from tests.support import killed_export, small


def filled(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def visible(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and WORK not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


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


@pytest.mark.parametrize("first", [FIRST, {}], ids=["second export", "first export"])
def test_a_kill_at_any_file_operation_leaves_one_whole_model(tmp_path, first):
    (tmp_path / "first").mkdir()
    folders = filled(tmp_path / "first", first), filled(tmp_path / "second", SECOND), tmp_path / "killed"
    subprocess.run([sys.executable, "-P", killed_export.__file__, *folders], check=True)
    killed = sorted((tmp_path / "killed").iterdir())
    found = [visible(folder) for folder in killed]
    before = found.index(SECOND)
    assert found == [first] * before + [SECOND] * (len(found) - before)
    assert before > 20 and len(found) - before > 5
    for folder in killed:
        write_files(third := model("third"), folder)
        assert visible(folder) == third and sorted(os.listdir(folder)) == sorted(third)
        assert not any(path.is_symlink() for path in folder.iterdir())


def test_an_export_keeps_the_folder_itself_its_link_and_its_modes(home):
    (home / "link").symlink_to("model")
    (home / "model/lost+found").mkdir()
    (home / "model/model.safetensors").chmod(0o600)
    folder, beside = (home / "model").stat(), os.listdir(home)
    write_files(SECOND, Path("~/link"))
    assert visible(home / "model") == SECOND and os.listdir(home) == beside
    assert (home / "link").is_symlink() and os.path.samestat(folder, (home / "model").stat())
    assert stat.S_IMODE((home / "model/model.safetensors").stat().st_mode) == 0o600
    assert (home / "model/lost+found").is_dir()


def test_an_export_that_fails_leaves_the_first_and_one_without_links_succeeds(home, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(StudyError, match="No space"):
        write_files(SECOND | {"README.md": home / "rows.csv"}, home / "model")
    assert visible(home / "model") == FIRST and not (home / "model" / WORK).exists()
    monkeypatch.setattr(Path, "symlink_to", fail)
    write_files(SECOND, home / "model")
    assert visible(home / "model") == SECOND
