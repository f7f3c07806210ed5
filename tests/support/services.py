"""PostgreSQL, S3, MLflow and Ray on the hosts of a lab."""

import secrets
import time

import yaml

from fairfront.tracking.target import QUIET_ENVIRONMENT
from tests.support import bad_link
from tests.support.deploy_files import read
from tests.support.processes import wait_for

SECRETS = {name: secrets.token_hex(16) for name in ("postgres", "s3", "mlflow", "ray")}
S3_KEYS = {"AWS_ACCESS_KEY_ID": "fairfront", "AWS_SECRET_ACCESS_KEY": SECRETS["s3"]}
TOKEN = {"RAY_AUTH_TOKEN": SECRETS["ray"]}
RAY = TOKEN | {
    "RAY_AUTH_MODE": "token",
    # Ray lowers its workers' priority so far that they starve on a busy machine.
    "RAY_worker_niceness": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # A lost node is noticed in about 15 s and not a minute.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "4",
}
_MLFLOW_SERVER = QUIET_ENVIRONMENT | {
    "MLFLOW_AUTH_ADMIN_USERNAME": "admin",
    "MLFLOW_AUTH_ADMIN_PASSWORD": SECRETS["mlflow"],
    "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16),
    "MLFLOW_AUTH_CONFIG_PATH": "auth.ini",
}
_MLFLOW_AUTH = yaml.safe_load(read("compose.yaml"))["configs"]["mlflow-auth"]["content"]
# PostgreSQL refuses to run as root.
NOT_ROOT = ("unshare", "--map-user=1000", "--map-group=1000")
_MAKE_BUCKET = (
    "import os, pyarrow.fs as fs; fs.S3FileSystem(endpoint_override=os.environ['AWS_ENDPOINT_URL'],"
    "allow_bucket_creation=True).create_dir('studies')"
)


class Services:
    def __init__(self, lab):
        self._lab = lab
        self.host = host = lab.host("services", S3_KEYS | _MLFLOW_SERVER)
        at = host.address
        self.s3 = S3_KEYS | {"AWS_ENDPOINT_URL": f"http://{at}:9000", "AWS_REGION": "us-east-1"}
        self.settings = self.s3 | {
            "FAIRFRONT_DATABASE": f"postgresql://fairfront:{SECRETS['postgres']}@{at}/postgres",
            "FAIRFRONT_STORAGE": "s3://studies/lab",
            "MLFLOW_TRACKING_URI": f"http://{at}:5000",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": SECRETS["mlflow"],
        }
        host.shell(f"mkdir s3 && echo {SECRETS['postgres']} > password")
        weed = (
            "server -dir=s3 -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=30"
        )
        host.start("weed", *weed.split(), "-s3", f"-s3.ip.bind={at}", "-s3.port.iceberg=0")
        host.start("python", "-P", bad_link.__file__, f"{at}:9000", f"{at}:8333")
        host.run("sh", "-c", 'echo "$0" > auth.ini', _MLFLOW_AUTH)
        mlflow = "server --app-name basic-auth --workers 1 --backend-store-uri sqlite:///mlflow.db"
        host.start("mlflow", *mlflow.split(), "--host", at, "--allowed-hosts", f"{at}:5000")
        host.run(
            *NOT_ROOT, "initdb", "-D", "pg", "-U", "fairfront", "--pwfile=password", "-A", "scram-sha-256"
        )
        host.shell("echo 'host all all samenet scram-sha-256' >> pg/pg_hba.conf")
        host.start(*NOT_ROOT, "postgres", "-D", "pg", "-h", at, "-k", "")

    def wait(self):
        for port in (5432, 8333, 9000, 5000):
            wait_for(lambda port=port: self.host.answers(port), f"port {port}", pause=0.5)
        self.host.run("python", "-c", _MAKE_BUCKET, AWS_EC2_METADATA_DISABLED="true", **self.s3)

    def fail_s3(self, seconds):
        """Answers all requests with 503, for this long after the first. Returns how many there were."""
        self._refuse("outage")
        time.sleep(seconds)
        return int(self.host.shell("wc -l < outage && rm outage"))

    def hold_in_a_trial(self, worker):
        """Returns once the worker is waiting for S3, which it does only within a task."""
        self._refuse(f"outage-{worker.address}")

    def _refuse(self, file):
        self.host.shell(f"touch {file}")
        wait_for(lambda: self.host.shell(f"cat {file}"), "a request to S3", pause=0.5)

    def head(self, name, *options):
        host = self._node(name, self.settings)
        dashboard = f"--dashboard-host={host.address}"
        self._start_ray(host, "--head", "--num-cpus=0", dashboard, f"--temp-dir={host.home}", *options)
        wait_for(lambda: "Ray runtime started" in host.log.read_text(), name, pause=0.5)
        return host

    def worker(self, name, head):
        """It is given no way to the database."""
        host = self._node(name, self.s3)
        self._start_ray(host, f"--address={head.address}:6379", "--num-cpus=1", "--num-gpus=1")
        wait_for(lambda: "Ray runtime started" in host.log.read_text(), name, pause=0.5)
        return host

    def _node(self, name, environment):
        host = self._lab.host(name, RAY | environment | {"PYTHONUNBUFFERED": "1"})
        # Keeps Ray from asking cloud metadata addresses.
        host.shell("echo {} > ray_bootstrap_config.yaml")
        return host

    def _start_ray(self, host, *options):
        host.start(
            "ray", "start", f"--node-ip-address={host.address}", "--object-store-memory=200000000", *options
        )
