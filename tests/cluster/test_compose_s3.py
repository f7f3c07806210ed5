"""Compose's SeaweedFS and its door, run with Compose's own options on a host of the lab."""

import yaml

from tests.support.deploy_files import read
from tests.support.processes import wait_for
from tests.support.services import S3_KEYS

_ROUND_TRIP = """
import os, pyarrow.fs as fs
s3 = fs.S3FileSystem(endpoint_override=os.environ["AT"], region="us-east-1", allow_bucket_creation=True)
try:
    s3.create_dir("studies")
    with s3.open_output_stream("studies/a") as file:
        file.write(b"kept")
    print(s3.open_input_stream("studies/a").read().decode())
except OSError as error:
    print(error)
"""


def test_only_the_port_with_a_login_can_be_reached_from_another_host(lab):
    compose, host, other = (
        yaml.safe_load(read("compose.yaml")),
        lab.host("s3", S3_KEYS),
        lab.host("other", {}),
    )
    host.run("sh", "-c", 'mkdir data && echo "$0" > door.cfg', compose["configs"]["s3-door"]["content"])
    host.start("weed", *compose["services"]["s3"]["command"].replace("-dir=/", "-dir=").split())
    host.start("haproxy", "-db", "-f", "door.cfg")
    wait_for(lambda: host.answers(8333) and ":18334" in host.shell("ss -ltnH"), "the ports", pause=0.5)
    listening = {line.split()[3] for line in host.shell("ss -ltnH").splitlines()}
    assert {address for address in listening if not address.startswith("127.0.0.1:")} == {"0.0.0.0:8333"}

    def round_trip(keys):
        quiet = {"AT": f"http://{host.address}:8333", "AWS_EC2_METADATA_DISABLED": "true"}
        return other.run("python", "-c", _ROUND_TRIP, **quiet, **keys).stdout.strip()

    assert round_trip(S3_KEYS) == "kept"
    assert "ACCESS_DENIED" in round_trip(S3_KEYS | {"AWS_SECRET_ACCESS_KEY": "wrong"})
