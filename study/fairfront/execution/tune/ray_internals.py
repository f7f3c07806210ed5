"""Starts a private Ray without the parts that only a shared cluster needs, which cost more than the rest.

Ray has no options for this. A later Ray that has renamed any of these parts starts it, and still works.
"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray

# The autoscaler, the dashboard, and the relay of log files, which a local Ray does not write.
_NOT_NEEDED = ("start_monitor", "start_api_server", "start_log_monitor")
# The raylet needs its agent, but none of the agent's modules for metrics, events and jobs.
_BARE_AGENT = (
    "import runpy, sys, ray.dashboard.utils as utils; utils.get_all_modules = lambda *_: []; "
    "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
)


def start_local_ray(scratch: Path) -> None:
    for trim in (_skip_services, _empty_the_agent, _start_workers_directly):
        with suppress(ImportError, AttributeError):
            trim()
    ray.init(address="local", include_dashboard=False, _temp_dir=str(scratch))


def _skip_services() -> None:
    from ray._private.node import Node

    for name in _NOT_NEEDED:
        setattr(Node, name, lambda *_, **__: None)


def _empty_the_agent() -> None:
    from ray._private import services

    python_for = services._build_python_executable_command_memory_profileable

    def command(component: str, *others: Any, **keywords: Any) -> list[str]:
        bare = ["-c", _BARE_AGENT] if component == "dashboard_agent" else []
        return [*python_for(component, *others, **keywords), *bare]

    services._build_python_executable_command_memory_profileable = command
    # Ray takes this for its minimal installation, whose agent opens no port.
    sys.modules["ray.dashboard.optional_deps"] = None  # type: ignore[assignment]


def _start_workers_directly() -> None:
    """To set one variable for Lightning, Tune has every worker start Python and import Ray twice."""
    from ray.tune.execution import class_cache

    class_cache.DEFAULT_ENV_VARS.clear()
