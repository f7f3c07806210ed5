import re
import tomllib

import pytest

from tests.support.deploy_files import (
    NODE_SETTINGS,
    ROOT,
    SECRET_NAME,
    image_environment,
    instructions,
    planted,
    read,
)


def copied(dockerfile):
    return {path for keyword, words in instructions(dockerfile) if keyword == "COPY" for path in words[:-1]}


def check(dockerfile):
    steps = instructions(dockerfile)
    keywords = {keyword for keyword, _ in steps}
    assert keywords <= {"ARG", "CMD", "COPY", "ENV", "FROM", "RUN", "USER", "WORKDIR"}, "unknown instruction"
    last = dict(steps)
    # Kubernetes can tell that a user is not root only from a number.
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", last["USER"][0]), "root"

    environment = image_environment(dockerfile)
    assert environment.items() >= NODE_SETTINGS.items(), "settings"
    assert not any(map(SECRET_NAME.search, environment)), "secret"
    assert last["WORKDIR"] == [environment["HOME"]], "metadata"
    assert last["RUN"][:4] == ["echo", "{}", ">", "ray_bootstrap_config.yaml"], "metadata"

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"constraints.txt", "pyproject.toml", project["project"]["readme"]}
    assert copied(dockerfile) >= needed | {package.split("/")[0] for package in packages}, "not copied"
    extras = ",".join(re.findall(r'"\.\[([\w,]+)\]"', dockerfile)).split(",")
    assert set(extras) <= set(project["project"]["optional-dependencies"]), "extra"


def test_the_image_is_unprivileged_quiet_and_holds_the_whole_project():
    check(read("Dockerfile"))


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("COPY study", "COPPY study", "unknown instruction"),
        ("USER 1000:1000", "USER 0:0", "root"),
        ("RAY_USAGE_STATS_ENABLED", "RAY_USAGE_STAT_ENABLED", "settings"),
        ("RAY_AUTH_MODE=token", "RAY_AUTH_MODE=token RAY_AUTH_TOKEN=changeme", "secret"),
        ("ray_bootstrap_config.yaml", "ray_bootstrap_config.yml", "metadata"),
        ("COPY trainables", "COPY trainable", "not copied"),
        (".[postgres,", ".[postgresql,", "extra"),
    ],
)
def test_a_planted_fault_is_caught(right, wrong, complaint):
    with pytest.raises(AssertionError, match=f"^{complaint}"):
        check(planted("Dockerfile", right, wrong))


def test_the_build_context_is_what_the_image_copies_and_no_more():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    allowed = {rule[1:] for rule in rules if rule.startswith("!")}
    assert rules[0] == "*"
    assert allowed == copied(read("Dockerfile"))
    assert [path for path in allowed if not (ROOT / path).exists()] == []
