"""`luban.sweep`: from a grid of values to a ranking."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from rich.console import Console

from luban.adapters.targets import load_target
from luban.adapters.targets.portable import Portable
from luban.errors import InputError
from luban.model.fields import Range
from luban.training.options import checked, read_config
from luban.training.runs.display import number
from luban.training.storage import read_json
from luban.workflows.sweeps import cluster, folder, grid, ranking
from luban.workflows.sweeps.grid import Variant
from luban.workflows.sweeps.job import SCORE, Job
from luban.workflows.sweeps.local import run_here
from luban.workflows.sweeps.ranking import Sweep
from luban.workflows.sweeps.sources import code_digest

TABLE, PLOT = "ranking.csv", "sweep.png"
TRIALS, SEARCH_PLOT = "trials.csv", "search.png"
SEARCH_SEED = 1_000_003  # of every trial, so that they differ only in their values
TRIALS_AT_ONCE = 4  # on a cluster; with more, each would learn from fewer


def sweep(
    target: Any,
    vary: Mapping[str, Iterable[Any] | Range] | None = None,
    *,
    budget: int | str | None = None,
    seeds: int | Iterable[int] = 3,
    settings: Mapping[str, Any] | None = None,
    config: str | PathLike[str] | None = None,
    score_with: Mapping[str, Any] | None = None,
    rank_by: str | None = None,
    lowest: bool = False,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    ray_options: Mapping[str, Any] | None = None,
    include: Iterable[str | PathLike[str]] = (),
    quiet: bool = False,
    **options: Any,
) -> Sweep:
    """Train every combination of the values in `vary`, which names options or settings, with each seed.

    With a `budget`, a number of trials or a time such as "30min", it searches instead. `vary` may then hold
    a `Range`, and only the winner is trained with each seed.

    `settings`, `config` and `options` are as for `luban.train`. Every policy is finally measured under
    `score_with`, to which the env's own values of any varied reward weights are added. `ray` is a cluster's
    address, `ray_options` what each run asks of it, and `include` the data files that go along.
    The same call again goes on with a sweep that was interrupted.
    """
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise InputError(f"workers must be a whole number from 1 up, not {workers!r}")
    if ray is not None:
        cluster.require_reachable(ray)
    from_file, file_settings = read_config(config, options.get("algo")) if config else ({}, {})
    options = from_file | checked(options, algo=from_file.get("algo"))
    if "seed" in options:
        raise InputError("a sweep takes `seeds`: a count, or a list such as 7,8,9")
    found, chosen_seeds = load_target(target, file_settings | dict(settings or {})), grid.seeds_of(seeds)
    ranking.check_measure(found, rank_by)
    if budget is None:
        variants = grid.variants_of(found, vary or {}, options, chosen_seeds)
    else:  # Optuna is slow to import
        from luban.workflows.sweeps.search import Search
        from luban.workflows.sweeps.space import Budget, Space

        allowed, space = Budget.of(budget), Space(found, vary or {}, options)
        grid.require_trainable(found, variants := space.extremes(), options)
    common = grid.common_weights(found, variants) | dict(score_with or {})
    if common:
        found.with_settings(**variants[0].settings | common).make().close()
    files = cluster.luggage(found, [include] if isinstance(include, str) else include) if ray else {}
    identity: dict[str, Any] = {
        "target": found.name,
        "code": code_digest(found),
        "settings": grid.described(found.settings),
    }
    identity |= {"options": grid.described(options), "score_with": grid.described(common)}
    if budget is not None:
        identity["search"] = [
            grid.describe([c[2] for c in axis]) + typed for typed, axis in space.axes.items()
        ]
        identity["ranked"] = [rank_by, lowest]
    home = folder.choose(out, identity)
    console = Console(quiet=quiet, highlight=False, markup=False, emoji=False, soft_wrap=True)
    failures: dict[Path, str] = {}

    def job_for(variant: Variant, place: Path, seed: int) -> Job:
        own = {"media": False, **options, **variant.options, "seed": seed}
        return Job(Portable(found.with_settings(**variant.settings)), own, common, place / f"seed-{seed}")

    def run(jobs: Iterator[Job], most: int, at_once: int, label: Callable[[Job, str], str]) -> None:
        """`at_once` is for a cluster, unless `workers` says otherwise."""
        endings = (
            cluster.run_on_ray(jobs, workers or at_once, ray_options or {})
            if ray
            else run_here(jobs, most, workers)
        )
        try:
            with closing(endings):
                for job, problem in endings:
                    failures.update({job.folder: problem} if problem else {})
                    outcome = f"failed: {problem}" if problem else _outcome(job, rank_by)
                    console.print(f"{label(job, problem)}: {outcome}")
        except KeyboardInterrupt:
            console.print("Interrupted. The same command goes on from here.")
            raise

    def jobs_of(variants: list[Variant]) -> list[list[Job]]:
        return [[job_for(each, home / each.folder_name, seed) for seed in chosen_seeds] for each in variants]

    with ExitStack() as stack:
        if ray and (
            budget is not None or not all(job.is_finished for own in jobs_of(variants) for job in own)
        ):
            stack.enter_context(cluster.connected(ray, files))
        stack.enter_context(folder.held(home, identity))
        trials = []
        if budget is not None:
            console.print(f"Searching {found.name} into {home}, with a budget of {budget}.")
            search = Search(space, allowed, home, partial(job_for, seed=SEARCH_SEED), rank_by, lowest)
            run(
                search.jobs(),
                allowed.trials,
                TRIALS_AT_ONCE,
                lambda job, problem: f"[{job.folder.parent.name}] {search.tell(job, problem)}",
            )
            trials = search.ranked()
            variants = [trial.variant for trial in trials[:1]]
        jobs = jobs_of(variants)
        # Seed by seed, so that an interrupted sweep has seen every variant.
        left = [job for of_a_seed in zip(*jobs, strict=True) for job in of_a_seed if not job.is_finished]
        labels = {variant.folder_name: variant.label for variant in variants}
        total = len(variants) * len(chosen_seeds)
        done = f", of which {total - len(left)} had finished" if len(left) < total else ""
        doing = f"Sweeping {found.name}" if budget is None else "Training the winner on fresh seeds"
        console.print(f"{doing} into {home}: {total} {'run' if total == 1 else 'runs'}{done}.")
        counts = itertools.count(total - len(left) + 1)

        def label(job: Job, problem: str) -> str:
            return f"[{next(counts)}/{total}] {labels[job.folder.parent.name]} seed {job.options['seed']}"

        if left:
            run(iter(left), len(left), len(left), label)
        runs = [[job.folder for job in own if job.is_finished] for own in jobs]
        measure, rows = ranking.rank(list(zip(variants, runs, strict=True)), rank_by, lowest)
        result = Sweep(home, measure, rows, common, failures, trials)
        _report(result, found.name.rpartition(os.sep if ".py:" in found.name else ":")[2], console)
        folder.mark(home, identity, finished=not failures)
    return result


def _outcome(job: Job, measure: str | None) -> str:
    evaluation, _ = ranking.read_score(job.folder)
    measure = measure or ranking.default_measure(evaluation)
    score = ranking.measured(evaluation, measure)
    if score is None:
        raise InputError(f"the env reports no {measure} to rank by. Repeat the sweep with another --rank-by")
    stopped = ", stopped early" if read_json(job.folder / SCORE).get("stopped") else ""
    return f"{measure} {number(score)}{stopped}"


def _report(result: Sweep, title: str, console: Console) -> None:
    from luban.workflows.sweeps.plot import draw, draw_search

    if result.trials:
        ranking.write_trials(result, result.folder / TRIALS)
        draw_search(result, title, result.folder / SEARCH_PLOT)
        console.print(f"The trials are in {result.folder / TRIALS} and {result.folder / SEARCH_PLOT}")
    if result.rows:
        ranking.write_csv(result, result.folder / TABLE)
        draw(result, title, result.folder / PLOT)
        console.print()
        console.print(ranking.table(result), soft_wrap=False)
        console.print()
        if result.score_with:
            shown = " ".join(f"{name}={text}" for name, text in grid.described(result.score_with).items())
            console.print(f"So that they compare, all policies were measured with {shown}.")
        console.print(f"The table is in {result.folder / TABLE} and the plot in {result.folder / PLOT}")
    if result.failures:
        console.print(f"Runs that failed: {len(result.failures)}. The same command tries them again.")
