"""No secret in a URL is shown or saved. Every address is a loopback port that the test holds."""

import socket
import traceback
from pathlib import Path
from unittest.mock import patch

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url

import fairfront
from fairfront import InputError, StudyError
from fairfront.execution.task_runner import TaskRunner
from fairfront.spec.schema import build_spec
from fairfront.store.record import load
from fairfront.system.credentials import redact, with_encoded_login, without_password
from fairfront.tracking.target import Target
from tests.support import small
from tests.support.in_process_cli import exit_status

PASSWORDS = ["Zq1/Zq2", "Zq1@Zq2", "Zq1#Zq2", "Zq1?Zq2", "12/Zq2", "Zq1@Zq2/Zq3#Zq4?Zq5", "Zq1//Zq2:%Zq3"]
LOGINS = [*(f"ann:{password}" for password in PASSWORDS), "ghp_Zq1", "Zq1/Zq2", "Zq1:", "Zq1:x-oauth-basic"]


@pytest.fixture
def host(monkeypatch):
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_PASSWORD", "FAIRFRONT_DATABASE"):
        monkeypatch.delenv(variable, raising=False)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def refusal(function, *arguments, **keys):
    """All that Python would print."""
    with pytest.raises((InputError, StudyError)) as raised:
        function(*arguments, **keys)
    return "".join(traceback.format_exception(raised.value))


def saved_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("login", LOGINS)
def test_a_login_loses_its_secret_and_keeps_its_host(login, host):
    url, user = f"https://{login}@{host}/x", "ann@" * login.startswith("ann")
    assert without_password(url) == f"https://{user}{host}/x"
    if not login.startswith(("ann:12/", "Zq1/")):
        assert redact(f"See {url} now") == f"See https://{user}{host}/x now"
    assert without_password(f"{login}@{host}") == f"{user}{host}"
    assert (
        redact(f"See {url} or {Path(url)}", [url]) == f"See https://{user}{host}/x or https:/{user}{host}/x"
    )


@pytest.mark.parametrize(
    "url",
    ["postgresql://fairfront_2024@db/x", "postgresql://db:5432/x?user=ann@corp", "https://ann@host", "auto",
     "sqlite:////home/ann@corp/mlflow.db", "postgresql+psycopg://ann@[::1]:5432/x?sslmode=require"],
)  # fmt: skip
def test_an_address_with_no_secret_stays_as_it_is(url):
    assert without_password(url) == redact(url) == with_encoded_login(url) == url


def test_a_name_is_no_token_when_its_password_is_in_the_environment(host, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "secret")
    assert without_password(f"https://ann.smith@{host}") == f"https://ann.smith@{host}"


@pytest.mark.parametrize("password", PASSWORDS)
def test_libraries_are_given_the_whole_password_and_the_right_host(password, host, tmp_path):
    url = f"postgresql://ann:{password}@{host}/x"
    read = conninfo_to_dict(with_encoded_login(url))
    assert (read["password"], f"{read['host']}:{read['port']}") == (password, host)
    assert make_url(Target(tmp_path, url).environment()["MLFLOW_TRACKING_URI"]).password == password
    assert str(Target(tmp_path, url)) == f"postgresql://ann@{host}/x"


@pytest.mark.parametrize("key", ["data", "table", "encoder", "out", "database", "storage"])
def test_a_key_that_is_saved_whole_refuses_a_secret_without_showing_it(key, host, tmp_path, capsys):
    spec = small.write_spec(tmp_path)
    for url in [*(f"https://{login}@{host}/x" for login in LOGINS), f"https://{host}/x?X-Amz-Signature=Zq1"]:
        for value in (url, [url], {"train": url}):
            assert "Zq" not in refusal(build_spec, spec, {key: value})
        assert exit_status("run", spec, "--set", f"{key}={url}") == 2
        shown = capsys.readouterr().err
        assert f"`{key}`" in shown and "Zq" not in shown
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("login", LOGINS)
def test_no_argument_or_flag_shows_a_secret(login, host, tmp_path, capsys):
    url, spec = f"http://{login}@{host}", small.write_spec(tmp_path)
    for arguments in (
        ["run", f"{url}/rows.csv"],
        ["inspect", f"{url}/study.yaml"],
        ["submit", f"{url}/study.yaml", "--address", url],
        ["submit", spec, "--address", url],
        ["list", f"--address={login}@{host}"],
        ["status", "hiring", "--address", url],
        ["status", url],
        ["run", spec, "--set", url],
    ):
        assert exit_status(*arguments) == 2
        shown = capsys.readouterr().err
        assert shown.startswith("Error") and "Zq" not in shown
    assert f"{host} (ConnectionError)" in (shown := refusal(fairfront.list_studies, address=url))
    assert "Zq" not in shown


def test_the_variables_show_no_secret(host, tmp_path, monkeypatch):
    spec = small.write_spec(tmp_path, name="x")
    for variable, value in [
        ("FAIRFRONT_DATABASE", f"postgresql://ann:{PASSWORDS[5]}@{host}/x"),
        ("FAIRFRONT_DATABASE", f"postgresql://ann@{host}/x?password=Zq1%Zq2@Zq3"),
        ("FAIRFRONT_DATABASE", f"https://ghp_Zq1@{host}/x"),
        ("FAIRFRONT_DATABASE", "host=127.0.0.1 password='Zq1 Zq2'"),
        ("FAIRFRONT_STORAGE", "s3://key:Zq1/Zq2@bucket/x"),
    ]:
        with monkeypatch.context() as scope:
            scope.setenv(variable, value)
            assert "Zq" not in refusal(fairfront.run, spec)
    assert b"Zq" not in saved_in(tmp_path / "out")


@pytest.mark.parametrize("login", LOGINS)
def test_a_tracking_uri_is_shown_and_saved_without_its_secret(login, host, tmp_path, monkeypatch):
    url = f"http://{login}@{host}"
    saved = build_spec(small.write_spec(tmp_path), {"tracking_uri": url, "address": url}).to_json()
    assert saved["tracking_uri"] == saved["address"] == f"http://{'ann@' * login.startswith('ann')}{host}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    for given in (url, None, saved["tracking_uri"]):
        if set(login) & set("/?#"):
            assert "Zq" not in refusal(Target.resolve, tmp_path, given)
        else:
            target = Target.resolve(tmp_path, given)
            assert (target.uri, str(target)) == (url, f"http://{host}")


def test_a_ray_address_with_a_login_is_refused_unused(host):
    from fairfront.execution.tune.cluster import join

    for login in LOGINS:
        assert "Zq" not in refusal(join, f"{login}@{host}") + refusal(join, f"ray://{login}@{host}")


def test_a_failure_that_quotes_a_secret_is_recorded_without_it(host, tmp_path):
    url = f"http://ann:Zq1/Zq2@{host}"
    folder = small.create(tmp_path, tracking_uri=url, address=f"ghp_Zq1@{host}").folder
    with patch.object(TaskRunner, "do", side_effect=OSError(f"No answer from {url}")):
        small.work_through(folder, most=1)
    assert load(folder).trials[0].failure == f"OSError: No answer from http://ann@{host}"
    assert not any(secret in saved_in(folder) for secret in (b"Zq1/Zq2", b"ghp_Zq1"))
