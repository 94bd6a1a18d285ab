"""A real Ray that listens on loopback and contacts nothing else. Ray has no public setting for all of that.

`python tests/ray_cluster.py COMMAND...` runs a command beside such a Ray, which the address "auto" then finds.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
from unittest import mock

import ray
from ray._private import node, ray_constants

from spider_agents.workers import ONE_THREAD

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@contextlib.contextmanager
def started(cpus):
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        with (
            mock.patch.dict(os.environ, LOOPBACK | ONE_THREAD),
            # Ray read its variables on import. Under `uv run` it would upload the current folder, to this same machine.
            mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
            # Even with the dashboard and usage reports off, this process would query cloud metadata addresses.
            mock.patch.object(node.Node, "start_api_server"),
        ):
            ray.init(
                "local",
                num_cpus=cpus,
                resources={"TPU": 0},  # Finding one would query those addresses too.
                include_dashboard=False,
                logging_level=logging.ERROR,
            )
        yield ray.get_runtime_context().gcs_address
    finally:
        ray.shutdown()
        signal.signal(signal.SIGTERM, on_termination)  # Ray leaves its own handler behind.


if __name__ == "__main__":
    with started(2) as address:
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | LOOPBACK | {"RAY_ADDRESS": address}).returncode)
