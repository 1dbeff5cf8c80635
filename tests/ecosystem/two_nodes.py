"""What test_sweep_on_ray.py runs inside a network namespace: a sweep on two nodes, one killed midway."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

ADDRESS = "127.0.0.1:6379"
RAY = Path(sys.executable).with_name("ray")
SMALL = ["--num-cpus=1", "--object-store-memory=100000000", "--disable-usage-stats"]


def wait_for(condition, sweep):
    while not condition():
        assert sweep.poll() is None, "the sweep ended early"
        time.sleep(0.05)


def raylets():
    return {process for process in psutil.process_iter(["name"]) if process.info["name"] == "raylet"}


marks = Path(sys.argv[1])
subprocess.run(
    [RAY, "start", "--head", "--port=6379", "--include-dashboard=false", *SMALL], check=True, cwd="/"
)
head = raylets()
subprocess.run(
    [RAY, "start", f"--address={ADDRESS}", *SMALL], check=True, cwd="/", env=os.environ | {"NODE": "second"}
)
[second] = raylets() - head

arguments = [
    "--vary",
    "bonus=0,10",
    "--seeds",
    "2",
    "--steps",
    "2k",
    "--algo",
    "q",
    "--include",
    "mine/prize.txt",
]
command = [
    sys.executable,
    "-m",
    "luban",
    "sweep",
    "mine/doors.py:Doors",
    *arguments,
    "--out",
    "out",
    "--json",
]
sweep = subprocess.Popen(
    [*command, "--ray", ADDRESS], stdout=subprocess.PIPE, env=os.environ | {"NODE": "driver"}
)
wait_for(Path("out/sweep.json").exists, sweep)
shutil.move("mine", "hidden")  # as on another machine, the workers cannot read the original
wait_for((marks / "stuck").exists, sweep)
for process in [*second.children(recursive=True), second]:
    process.kill()
result = json.loads(sweep.communicate()[0])
shutil.move("hidden", "mine")
Path("result.json").write_text(json.dumps(result))
sys.exit(sweep.returncode)
