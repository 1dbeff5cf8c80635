"""Runs jobs on a Ray cluster: the env's files travel to the workers, and the runs come back."""

import copy
import os
import shutil
import socket
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from luban.adapters.targets import Target
from luban.adapters.targets.portable import Portable
from luban.adapters.trainers import require
from luban.errors import InputError, LubanError
from luban.training.runs import RECORD, read_record
from luban.training.runs.trust import vouch_for
from luban.training.storage import write_atomically, writing
from luban.workflows.sweeps.job import SCORE, Job, share_of_machine
from luban.workflows.sweeps.sources import files_in, own_files

SECONDS_TO_CONNECT = 4
MOST_BYTES = 400 << 20  # Ray uploads no more than 512 MiB
SETTINGS = b"\x04"  # a type of frame
RETRIES = 3  # of a run whose worker or node dies


def require_reachable(address: str) -> None:
    """Ray itself would try a dead address for minutes."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        try:
            if parts.scheme not in ("", "ray") or not (parts.hostname and parts.port):
                raise ValueError
            with socket.create_connection((parts.hostname, parts.port), SECONDS_TO_CONNECT) as connection:
                _greet(connection)
        except ValueError:
            raise InputError(
                f"a Ray address is HOST:PORT, ray://HOST:PORT or auto, not {address!r}"
            ) from None
        except OSError as error:
            raise InputError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None
    require("ray", "ray")


def _greet(connection: socket.socket) -> None:
    """Ray speaks HTTP/2, in which a server's first frame is its settings."""
    if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
        return
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + SETTINGS + bytes(5))
    with connection.makefile("rb") as answer:
        if answer.read(4)[3:] != SETTINGS:
            raise OSError("something else does. Ray's usual ports are 6379, and 10001 with ray://")


def luggage(target: Target, include: Iterable[str | PathLike[str]]) -> dict[Path, Path]:
    """The files to send, by their places in the workers' folder, which holds the env's file."""
    files, file = own_files(target), Portable(target).file
    homes = [*([file.parent] if file else []), Path.cwd().resolve()]
    for given in include:
        path = Path(os.path.abspath(Path(given).expanduser()))
        if not path.exists():
            raise InputError(f"there is no file {given} to include")
        home = next((home for home in homes if path.is_relative_to(home)), path.parent)
        files |= {found.relative_to(home): found for found in files_in(path)}
    if (size := sum(path.stat().st_size for path in files.values())) > MOST_BYTES:
        raise InputError(
            f"the env's files take {size >> 20:,} MiB, and {MOST_BYTES >> 20} can travel. "
            "Put large data on the workers, or on storage that they share"
        )
    return files


@contextmanager
def connected(address: str, files: Mapping[Path, Path]) -> Iterator[None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        raise InputError(
            "the sweep connects to Ray itself, to send the env's files. Call ray.shutdown() first"
        )
    with tempfile.TemporaryDirectory() as staging:
        for place, source in files.items():
            (Path(staging) / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, Path(staging) / place)
        try:
            ray.init(address, runtime_env={"working_dir": staging} if files else {}, logging_level="error")
        except Exception as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
        try:
            yield
        finally:
            ray.shutdown()


def run_on_ray(
    jobs: Iterator[Job], workers: int, resources: Mapping[str, Any]
) -> Generator[tuple[Job, str], None, None]:
    """Each job as it ends, with what went wrong."""
    import ray

    task = ray.remote(_train).options(**{"num_cpus": 1, "max_retries": RETRIES, **resources})
    running = dict[Any, Job]()
    while True:
        for job in islice(jobs, workers - len(running)):
            running[task.remote(_for_worker(job), resources.get("num_cpus") or 1)] = job
        if not running:
            return
        try:
            [ended], _ = ray.wait(list(running))
            job = running.pop(ended)
            problem, files = ray.get(ended)
        except ray.exceptions.RayError as error:
            problem, files = str(error).strip().splitlines()[-1], {}
        except ConnectionError as error:
            raise LubanError(f"lost the Ray cluster: {error}. The finished runs are kept") from error
        if not problem:
            _unpack(files, job.folder)
            vouch_for(read_record(job.folder), job.target.name)
        yield job, problem


def _for_worker(job: Job) -> Job:
    target = copy.copy(job.target)
    target.file = target.file and Path(target.file.name)
    return replace(job, target=target)


def _train(job: Job, cores: float) -> tuple[str, dict[str, bytes]]:
    os.environ.update(share_of_machine(cores) | dict(os.environ))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        if problem := job.attempt(folder):
            return problem, {}
        return "", {
            path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")
        }


def _unpack(files: Mapping[str, bytes], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # an unfinished try
    with writing(folder):
        folder.mkdir(parents=True)
    # With no record yet, a folder left half written is started again rather than resumed.
    for name in sorted(files, key=lambda name: (name == SCORE, name == RECORD)):
        write_atomically(folder / Path(name).name, files[name])
