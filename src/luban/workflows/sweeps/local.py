"""Runs jobs in worker processes on this machine. As a program, it is one such worker.

`multiprocessing` would run the caller's script again in each worker, and its pools die with any one of them.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from itertools import islice

import cloudpickle
import psutil

from luban.processes import cause_of_death, die_with_parent, parents_pipe, start_child, usable_cores
from luban.workflows.sweeps.job import Job, share_of_machine

BYTES_A_WORKER = 1 << 30


class Worker:
    """Serves one job after another, so that JAX is imported once."""

    def __init__(self, cores: list[int]) -> None:
        self._cores, self._lock, self._stopped = cores, threading.Lock(), False
        self._process: subprocess.Popen | None = None

    def run(self, job: Job) -> str:
        with self._lock:
            if self._stopped:
                return "the sweep was stopped"
            process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump(cloudpickle.dumps(job), process.stdin)
            process.stdin.flush()
            return str(pickle.load(process.stdout))
        except (OSError, EOFError, ValueError):
            code, self._process = process.wait(), None
            return f"its process died: {cause_of_death(code)}"

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if process := self._process:
                process.kill()
                with suppress(OSError):
                    process.__exit__(None, None, None)

    def _start(self) -> subprocess.Popen:
        env = share_of_machine(len(self._cores)) | dict(os.environ)
        return start_child(__name__, *self._cores, env=env, stdout=subprocess.PIPE)


def run_here(jobs: Iterator[Job], most: int, workers: int | None) -> Generator[tuple[Job, str], None, None]:
    """Each of up to `most` jobs as it ends, with what went wrong. The next is taken once a worker is free."""
    cores = usable_cores()
    count = min(most, workers or max(1, min(len(cores), psutil.virtual_memory().available // BYTES_A_WORKER)))
    team = [Worker(cores[index % len(cores) :: count]) for index in range(count)]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in team:
        idle.put(worker)

    def run(job: Job) -> tuple[Job, str]:
        worker = idle.get()
        try:
            return job, worker.run(job)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(count) as threads:
        try:
            running = {threads.submit(run, job) for job in islice(jobs, count)}
            while running:
                running.remove(ended := next(as_completed(running)))
                yield ended.result()
                running |= {threads.submit(run, job) for job in islice(jobs, 1)}
        finally:
            for worker in team:
                worker.stop()


def _serve(cores: list[int]) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)  # JAX starts a thread for each core that it may use
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep stops its workers itself
    orders, replies = parents_pipe(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the env prints stays out of the replies
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        while True:
            waiting.put(pickle.load(orders))

    die_with_parent(listen)
    while True:
        job = pickle.loads(waiting.get())
        pickle.dump(job.attempt(job.folder), replies)
        replies.flush()


if __name__ == "__main__":
    _serve(list(map(int, sys.argv[1:])))
