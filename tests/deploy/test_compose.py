import json
import os
import re
import secrets
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.deploy_files import ROOT, SECRET_NAME, check_node, parse, planted, program, read

SECRETS = {
    name: secrets.token_hex(16)
    for name in (
        "RAY_AUTH_TOKEN",
        "POSTGRES_PASSWORD",
        "S3_SECRET_KEY",
        "MLFLOW_PASSWORD",
        "MLFLOW_SECRET_KEY",
    )
}


def resolve(text, variables=SECRETS, overlay=None):
    """The services as Compose understands them, with no .env file read."""
    command = [program("docker-compose"), "--env-file", os.devnull, "--project-directory", ROOT / "deploy"]
    command += ["-f", "-", *(["-f", ROOT / "deploy" / overlay] if overlay else [])]
    done = subprocess.run(
        [*command, "config", "--format", "json"], input=text, env=variables, text=True, capture_output=True
    )
    assert done.returncode == 0, f"Compose refuses: {done.stderr}"
    return json.loads(done.stdout)["services"]


def check(text):
    services = resolve(text)
    given = "|".join(SECRETS)
    assert not re.search(rf"\$\{{({given})(?!:\?)", text), "a secret may be left out"
    for name, service in services.items():
        for key, value in service.get("environment", {}).items():
            assert not SECRET_NAME.search(key) or value in SECRETS.values(), "a secret is written out"
        assert not re.search(r"://[^/\s]*:[^/\s]*@", json.dumps(service)), "a password is in an address"
        assert service.get("network_mode") == ("service:s3" if name == "s3-door" else None), "open port"
        for port in service.get("ports", []):
            assert (name, port["target"]) in {("head", 8265), ("mlflow", 5000)}, "open port"
            assert port.get("host_ip") == "127.0.0.1", "open port"
        if service["image"].startswith("fairfront:"):
            check_node(service["environment"])
    check_logins(services)
    check_addresses(services)


def check_logins(services):
    head, worker, postgres, mlflow, s3 = (
        services[name]["environment"] for name in ("head", "worker", "postgres", "mlflow", "s3")
    )
    assert parse(services["mlflow"]["command"])["app_name"] == "basic-auth", "no login"
    for part in ("USERNAME", "PASSWORD"):
        assert head[f"MLFLOW_TRACKING_{part}"] == mlflow[f"MLFLOW_AUTH_ADMIN_{part}"], "logins differ"
    assert head["PGPASSWORD"] == mlflow["PGPASSWORD"] == postgres["POSTGRES_PASSWORD"], "logins differ"
    assert head["RAY_AUTH_TOKEN"] == worker["RAY_AUTH_TOKEN"], "logins differ"
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert head[key] == worker[key] == s3.get(key), "logins differ"
    assert {"-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"} <= set(services["s3"]["command"]), "no login"
    assert all(key.startswith(("AWS_", "RAY_")) for key in worker), "a worker knows too much"


def check_addresses(services):
    head, worker, mlflow = (parse(services[name]["command"]) for name in ("head", "worker", "mlflow"))
    assert (head["num_cpus"], worker["address"]) == (0, f"head:{head['port']}"), "address"
    settings = services["head"]["environment"]
    tracking = urlsplit(settings["MLFLOW_TRACKING_URI"]).netloc
    assert tracking == f"mlflow:{mlflow['port']}", "address"
    assert tracking in mlflow["allowed_hosts"].split(","), "address"
    assert f"bind :{urlsplit(settings['AWS_ENDPOINT_URL']).port}\n" in read("compose.yaml"), "address"
    bucket = urlsplit(settings["FAIRFRONT_STORAGE"]).hostname
    assert f'create_dir("{bucket}")' in services["bucket"]["command"][-1], "address"


def test_every_service_has_a_login_and_finds_the_others():
    check(read("compose.yaml"))


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("healthcheck:", "healthchek:", "Compose refuses"),
        ("head: {condition", "haed: {condition", "Compose refuses"),
        ("--dashboard-host", "--dashbord-host", "ray refuses"),
        ("--artifacts-destination", "--artifact-destination", "mlflow refuses"),
        ("${MLFLOW_PASSWORD:?see docs/deploy.md}", "${MLFLOW_PASSWORD:-admin}", "a secret may be left out"),
        ("${S3_SECRET_KEY:?see docs/deploy.md}", "changeme", "a secret is written out"),
        ("fairfront@postgres", "fairfront:changeme@postgres", "a password is in an address"),
        ("127.0.0.1:5000:5000", "5000:5000", "open port"),
        ("environment: *s3-keys", 'environment: *s3-keys\n    ports: ["127.0.0.1:8888:8888"]', "open port"),
        ("-s3.ip.bind=127.0.0.1", "-s3.ip.bind=0.0.0.0", "no login"),
        (" --app-name=basic-auth", "", "no login"),
        ("environment: *s3-keys", "environment: {TZ: UTC}", "logins differ"),
        ("  RAY_AUTH_TOKEN:", "  RAY_AUTH_MODE: disabled\n  RAY_AUTH_TOKEN:", "RAY_AUTH_MODE is wrong"),
        ("--allowed-hosts=mlflow:5000", "--allowed-hosts=mlflow", "address"),
    ],
)
def test_a_planted_fault_is_caught(right, wrong, complaint):
    with pytest.raises(AssertionError, match=f"^{complaint}"):
        check(planted("compose.yaml", right, wrong))


def test_mlflow_reads_a_configuration_that_caches_logins_and_keeps_them_where_they_were(
    tmp_path, monkeypatch
):
    from mlflow.server.auth.config import read_auth_config

    mlflow = resolve(read("compose.yaml"))["mlflow"]
    (mounted,) = mlflow["configs"]
    assert mounted["target"] == mlflow["environment"]["MLFLOW_AUTH_CONFIG_PATH"]
    monkeypatch.setenv("MLFLOW_AUTH_ADMIN_USERNAME", mlflow["environment"]["MLFLOW_AUTH_ADMIN_USERNAME"])
    default = read_auth_config()
    (tmp_path / "auth.ini").write_text(
        yaml.safe_load(read("compose.yaml"))["configs"][mounted["source"]]["content"]
    )
    monkeypatch.setenv("MLFLOW_AUTH_CONFIG_PATH", str(tmp_path / "auth.ini"))
    assert read_auth_config() == default._replace(auth_cache_ttl_seconds=60)


@pytest.mark.parametrize("name", SECRETS)
def test_nothing_starts_while_a_secret_is_empty(name):
    with pytest.raises(AssertionError, match=f"required variable {name} is missing"):
        resolve(read("compose.yaml"), SECRETS | {name: ""})


def test_the_gpu_overlay_gives_all_cards_to_one_worker_of_the_image_that_is_built():
    services = resolve(read("compose.yaml"), SECRETS | {"TORCH_BUILD": "cu130"}, "compose.gpu.yaml")
    head, worker = services["head"], services["worker"]
    assert head["build"]["args"] == {"TORCH_BUILD": "cu130"}
    assert worker["image"] == head["image"] == "fairfront:cu130"
    assert worker["deploy"]["replicas"] == 1
    assert worker["deploy"]["resources"]["reservations"]["devices"] == [
        {"driver": "nvidia", "count": -1, "capabilities": ["gpu"]}
    ]


def test_the_gpu_overlay_wants_to_be_told_the_build_of_torch():
    with pytest.raises(AssertionError, match="required variable TORCH_BUILD is missing"):
        resolve(read("compose.yaml"), overlay="compose.gpu.yaml")
