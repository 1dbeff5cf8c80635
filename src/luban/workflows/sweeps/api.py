"""`luban.sweep`: from a grid of values to a ranking."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

from rich.console import Console

from luban.adapters.targets import load_target
from luban.adapters.targets.portable import Portable
from luban.errors import InputError
from luban.training.options import checked, read_config
from luban.training.runs.display import number
from luban.workflows.sweeps import cluster, folder, grid, ranking
from luban.workflows.sweeps.job import Job
from luban.workflows.sweeps.local import run_here
from luban.workflows.sweeps.ranking import Sweep
from luban.workflows.sweeps.sources import code_digest

TABLE, PLOT = "ranking.csv", "sweep.png"


def sweep(
    target: Any,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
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

    `settings`, `config` and `options` are as for `luban.train`. Every policy is finally measured under
    `score_with`, to which the env's own values of any varied reward weights are added. `ray` is a cluster's
    address, `ray_options` what each run asks of it, and `include` the data files that go along.
    The same call again goes on with a sweep that was interrupted.
    """
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise InputError(f"workers must be a whole number from 1 up, not {workers!r}")
    if ray is not None:
        cluster.require_reachable(ray)
    from_file, file_settings = read_config(config) if config else ({}, {})
    options = from_file | checked(options)
    if "seed" in options:
        raise InputError("a sweep takes `seeds`: a count, or a list such as 7,8,9")
    found, chosen_seeds = load_target(target, file_settings | dict(settings or {})), grid.seeds_of(seeds)
    ranking.check_measure(found, rank_by)
    variants = grid.variants_of(found, vary or {}, options, chosen_seeds)
    common = grid.common_weights(found, variants) | dict(score_with or {})
    if common:
        found.with_settings(**variants[0].settings | common).make().close()
    files = cluster.luggage(found, [include] if isinstance(include, str) else include) if ray else {}
    identity = {"target": found.name, "code": code_digest(found), "settings": grid.described(found.settings)}
    identity |= {"options": grid.described(options), "score_with": grid.described(common)}
    home = folder.choose(out, identity)

    jobs = []
    for variant in variants:
        portable = Portable(found.with_settings(**variant.settings))
        own = {"media": False, **options, **variant.options}
        place = home / variant.folder_name
        jobs.append([Job(portable, own | {"seed": s}, common, place / f"seed-{s}") for s in chosen_seeds])
    # Seed by seed, so that an interrupted sweep has seen every variant.
    left = [job for of_a_seed in zip(*jobs, strict=True) for job in of_a_seed if not job.is_finished]
    labels = {variant.folder_name: variant.label for variant in variants}
    console = Console(quiet=quiet, highlight=False, markup=False, emoji=False, soft_wrap=True)
    total = len(variants) * len(chosen_seeds)

    with ExitStack() as stack:
        if ray and left:
            stack.enter_context(cluster.connected(ray, files))
        stack.enter_context(folder.held(home, identity))
        done = f", of which {total - len(left)} had finished" if len(left) < total else ""
        console.print(f"Sweeping {found.name} into {home}: {total} run{'s' * (total > 1)}{done}.")
        failures: dict[Path, str] = {}
        if left:
            endings = cluster.run_on_ray(left, workers, ray_options or {}) if ray else run_here(left, workers)
            try:
                for count, (job, problem) in enumerate(stack.enter_context(closing(endings)), 1):
                    failures |= {job.folder: problem} if problem else {}
                    run = f"{labels[job.folder.parent.name]} seed {job.options['seed']}"
                    outcome = f"failed: {problem}" if problem else _outcome(job, rank_by)
                    console.print(f"[{total - len(left) + count}/{total}] {run}: {outcome}")
            except KeyboardInterrupt:
                console.print("Interrupted. The same command goes on from here.")
                raise
        runs = [[job.folder for job in own if job.is_finished] for own in jobs]
        measure, rows = ranking.rank(list(zip(variants, runs, strict=True)), rank_by, lowest)
        result = Sweep(home, measure, rows, common, failures)
        _report(result, found.name.rpartition(os.sep if ".py:" in found.name else ":")[2], console)
        folder.mark(home, identity, finished=not failures)
    return result


def _outcome(job: Job, measure: str | None) -> str:
    evaluation, _ = ranking.read_score(job.folder)
    measure = measure or ranking.default_measure(evaluation)
    score = ranking.measured(evaluation, measure)
    if score is None:
        raise InputError(f"the env reports no {measure} to rank by. Repeat the sweep with another --rank-by")
    return f"{measure} {number(score)}"


def _report(result: Sweep, title: str, console: Console) -> None:
    if result.rows:
        from luban.workflows.sweeps.plot import draw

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
