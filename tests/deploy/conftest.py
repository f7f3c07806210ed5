import os

from tests.support.deploy_files import QUIET_RAY

os.environ.update(QUIET_RAY)
