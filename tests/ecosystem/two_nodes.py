"""What test_sweep_on_ray.py runs inside a network namespace: a sweep on two nodes, one killed midway.

`ray start` adds no second node while the search for an outward address is off. Ray's own test cluster does.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from ray.cluster_utils import Cluster

SMALL = {"num_cpus": 1, "object_store_memory": 100_000_000}
SWEEP = "sweep mine/doors.py:Doors --vary bonus=0,10 --seeds 2 --steps 2k --algo q --out out --json"


def wait_for(path, sweep):
    while not path.exists():
        assert sweep.poll() is None, "the sweep ended early"
        time.sleep(0.05)


# The token goes into the namespace's own home.
token = [Path(sys.executable).with_name("ray"), "get-auth-token", "--generate"]
subprocess.run(token, check=True, stdout=subprocess.DEVNULL)
cluster = Cluster()
cluster.add_node(include_dashboard=False, **SMALL)
os.environ["NODE"] = "second"
second = cluster.add_node(**SMALL)
os.environ["NODE"] = "driver"

command = [
    sys.executable,
    "-m",
    "luban",
    *SWEEP.split(),
    "--include",
    "mine/prize.txt",
    "--ray",
    cluster.address,
]
sweep = subprocess.Popen(command, stdout=subprocess.PIPE)
wait_for(Path("out/sweep.json"), sweep)
shutil.move("mine", "hidden")  # as on another machine, the workers cannot read the original
wait_for(Path("marks/stuck"), sweep)
cluster.remove_node(second, allow_graceful=False)
Path("result.json").write_bytes(sweep.communicate()[0])
shutil.move("hidden", "mine")
sys.exit(sweep.returncode)
