import os

from tests.deploy.files import QUIET_RAY

os.environ.update(QUIET_RAY)
