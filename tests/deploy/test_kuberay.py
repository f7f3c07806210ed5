"""The project's own rules. KubeRay's schema needs an API server: see docs/deploy.md."""

import shlex
from importlib.metadata import version

import pytest
import yaml

from tests.support.deploy_files import SECRET_NAME, check_node, parse, planted, read

MANIFESTS = pytest.mark.parametrize("name", ["kuberay/cluster.yaml", "kuberay/job.yaml"])


def check(text):
    spec = yaml.safe_load(text)["spec"]
    cluster = spec.get("rayClusterSpec", spec)
    head, workers = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    assert cluster["rayVersion"] == version("ray"), "version"
    assert cluster.get("authOptions") == {"mode": "token"}, "no login"
    assert head["serviceType"] == "ClusterIP" and not head.get("enableIngress"), "open port"

    flags = [f"--{flag}={value}" for flag, value in head["rayStartParams"].items()]
    assert parse(["ray", "start", *flags])["num_cpus"] == 0, "trials on the head"

    templates = [group["template"] for group in (head, *workers)]
    for template in filter(None, [*templates, spec.get("submitterPodTemplate")]):
        assert not template["spec"].get("hostNetwork"), "open port"
        for container in template["spec"]["containers"]:
            assert container["securityContext"]["runAsNonRoot"], "root"
            assert not any("hostPort" in port for port in container.get("ports", [])), "open port"
            written = {item["name"]: item["value"] for item in container.get("env", []) if "value" in item}
            assert not any(map(SECRET_NAME.search, written)), "a secret is written out"
            check_node(written)
    for group in workers:
        (container,) = group["template"]["spec"]["containers"]
        assert container["resources"]["limits"].get("nvidia.com/gpu"), "no GPU"
        assert container["envFrom"] == [{"secretRef": {"name": "fairfront-s3"}}], "a worker knows too much"


@MANIFESTS
def test_the_cluster_wants_a_token_and_stays_inside_kubernetes(name):
    check(read(name))


@MANIFESTS
@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('rayVersion: "2.', 'rayVersion: "1.', "version"),
        ("mode: token", "mode: disabled", "no login"),
        ("ClusterIP", "LoadBalancer", "open port"),
        ("num-cpus", "num_cpus", "ray refuses"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "root"),
        ("nvidia.com/gpu: 1", "nvidia.com/gpus: 1", "no GPU"),
    ],
)
def test_a_planted_fault_is_caught(name, right, wrong, complaint):
    with pytest.raises(AssertionError, match=f"^{complaint}"):
        check(planted(name, right, wrong))


def test_a_planted_password_is_caught():
    manifest = yaml.safe_load(read("kuberay/cluster.yaml"))
    (head,) = manifest["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    head["env"] = [{"name": "PGPASSWORD", "value": "changeme"}]
    with pytest.raises(AssertionError, match=r"^a secret is written out"):
        check(yaml.safe_dump(manifest))


def test_the_job_runs_a_command_that_fairfront_knows_and_is_retried():
    spec = yaml.safe_load(read("kuberay/job.yaml"))["spec"]
    assert parse(shlex.split(spec["entrypoint"]))["address"] == "auto"
    assert spec["backoffLimit"] > 0
    with pytest.raises(AssertionError, match=r"^fairfront refuses"):
        parse(shlex.split(spec["entrypoint"].replace("--address", "--adress")))
