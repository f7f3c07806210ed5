"""The version tells apart releases whose stored files or leakage figures differ."""

import re
import shutil
import subprocess
from unittest.mock import patch

import pytest
from packaging.version import Version

import fairfront
from fairfront.store.artifacts import ArtifactStore
from fairfront.system import versions
from tests.support import releases, small
from tests.support.releases import RECORDS, ROOT


def fault(version, found, released):
    if any(Version(version) < Version(other) for other in released):
        return f"A later version than {version} has been released."
    recorded = released.get(version, found)
    if changed := [name for name in found | recorded if found.get(name) != recorded.get(name)]:
        return f"Raise the version in version.py. Since {version} was released, these changed: {changed}."
    return None


def test_the_formats_and_the_attackers_are_those_that_this_version_was_released_with():
    assert fairfront.__version__ in releases.released(), "Run `python -m tests.support.releases`."
    assert fault(fairfront.__version__, releases.current(), releases.released()) is None


@pytest.mark.parametrize("part", releases.current())
def test_any_change_needs_a_higher_version(part):
    before = releases.current()
    after, released = before | {part: "other"}, {"1.9.0": before}
    assert fault("1.9.0", before, released) is None and fault("1.10.0", after, released) is None
    assert part in fault("1.9.0", after, released)
    assert "later version" in fault("1.8.0", after, released)


def test_the_attackers_digest_follows_their_code_and_not_its_comments(tmp_path):
    source = shutil.copytree(releases.TRIAL_SOURCE, tmp_path / "source")
    code = (file := source / "audit/suites.py").read_text()
    file.write_text(f'"""More words."""\n# A comment.\n\n{code}')
    assert releases.current(source) == releases.current()
    file.write_text(re.sub(r"steps=\d+", "steps=0", code, count=1))
    assert releases.current(source)["attackers"] != releases.current()["attackers"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This copy has no history")
def test_the_record_of_a_release_is_never_edited_or_removed():
    for command in (["diff", "HEAD"], ["log", "--format="]):
        options = ["--name-only", "--no-renames", "--diff-filter=MD", "--", RECORDS]
        assert subprocess.check_output(["git", *command, *options], cwd=ROOT, text=True) == ""


def test_the_changelog_starts_with_this_version_and_the_earlier_ones_are_recorded():
    newest, *earlier = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    assert newest == fairfront.__version__
    assert set(earlier) <= set(releases.released())


@pytest.fixture
def earlier(tmp_path):
    """An unfinished study that fairfront 0.1.0 stored."""
    return shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "earlier") / "out"


def test_resuming_a_study_of_an_earlier_release_says_that_the_attackers_may_differ(earlier, tmp_path, capsys):
    with small.in_process():
        fairfront.resume(earlier)
        said = " ".join(capsys.readouterr().err.split())
        assert (
            f"fairfront {fairfront.__version__} instead of 0.1.0" in said and "attackers may differ" in said
        )
        fairfront.run(small.write_spec(tmp_path / "new", trials=2))
    assert "attackers may differ" not in capsys.readouterr().err


def test_a_study_of_an_earlier_release_is_not_ranked_beside_a_new_one(earlier, tmp_path):
    with small.in_process():
        keys = {"trials": 2, "objectives": ["accuracy", "gap", "leakage"], "quiet": True}
        fairfront.run(earlier.parent / "study.yaml", out=tmp_path / "new", **keys)
    found = fairfront.compare(earlier, tmp_path / "new").to_json()
    assert found["best"] is None and "different versions of fairfront" in found["verdict"][0]


def test_a_study_that_two_releases_scored_is_not_ranked_beside_either_ones_own(earlier, tmp_path):
    untouched = shutil.copytree(earlier, tmp_path / "untouched")
    with small.in_process():
        fairfront.resume(earlier, quiet=True)
    assert "different versions of fairfront" in fairfront.compare(earlier, untouched).to_json()["verdict"][0]


def test_a_node_with_an_earlier_release_is_unfit(tmp_path):
    from fairfront.execution.tune.nodes import Requirements

    requirements = Requirements.of_driver(ArtifactStore.at(tmp_path))
    with patch.object(versions, "__version__", "0.1.0"):
        assert f"fairfront 0.1.0 instead of {fairfront.__version__}" in requirements.unmet()
