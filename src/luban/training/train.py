"""`luban.train`: from a target to a run folder."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from luban.adapters.targets import Target, load_target
from luban.errors import InputError
from luban.training import runs
from luban.training.options import checked, read_config
from luban.training.plan import make_plan, resumed_plan
from luban.training.result import TrainingResult
from luban.training.runs.display import Display
from luban.training.runs.media import CurvePainter, record_gif
from luban.training.runs.report import write_report
from luban.training.scoring.conclusion import conclude
from luban.training.scoring.contest import Contest
from luban.training.seeds import seeded_globals
from luban.training.session import Callback, Session
from luban.training.stepping.stepper import NotFiniteError
from luban.training.storage import write_json, writing


def train(
    target: Any = None,
    *,
    out: runs.RunPath | None = None,
    settings: Mapping[str, Any] | None = None,
    config: runs.RunPath | None = None,
    init: runs.RunPath | None = None,
    resume: runs.RunPath | None = None,
    recommended: bool = True,
    discretise: Any = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **options: Any,
) -> TrainingResult:
    """Train an agent on `target`, and leave a run in `out` (by default a new folder under `runs/`).

    `options` are listed by `luban train --help`. They come before a TOML `config`, which comes
    before the env's `train_options`; `recommended=False` ignores those. `init` starts from another run's
    policy, and `resume` goes on with a run. `callback` gets an `Update` after each update, and stops the
    run by returning False. `discretise` gives Q-learning a state for each of a batch of observations.
    """
    from_file, file_settings = read_config(config, options.get("algo")) if config else ({}, {})
    given = from_file | checked(options, algo=from_file.get("algo"))
    settings = file_settings | dict(settings or {})
    if init:
        runs.name_network(init, given.get("network"))
    start = runs.load_for(target and load_target(target), init, "best", discretise) if init else None
    with ExitStack() as stack:
        stack.enter_context(seeded_globals(given.get("seed", 0)))
        # NumPy's idle BLAS threads spin, which would take the cores from JAX.
        stack.enter_context(threadpool_limits(1, "blas"))
        if resume:
            if init or out:
                raise InputError(
                    "--resume goes on in the run's own folder, so it takes neither --init nor --out"
                )
            stack.enter_context(_locked(folder := runs.folder_of(resume)))
            plan = resumed_plan(folder, target, settings, given, discretise)
        elif target is None and not init:
            raise InputError("name an environment to train on, or a run to go on with --resume")
        else:
            if out is not None:
                runs.require_unused(out)
            opened = _env_of(init, settings) if init and target is None else load_target(target, settings)
            plan = make_plan(opened, given, recommended, discretise, start)
        painter = stack.enter_context(CurvePainter()) if plan.options.media else None
        stack.enter_context(plan.options.running())
        world = stack.enter_context(plan.world())
        session = Session(plan, world, folder if resume else None)
        if resume:
            session.review(folder)
            _extend(session, given)
        else:
            if init and start:
                session.start_from(
                    start, (Path(init) if Path(init).is_dir() else Path(init).parent) / runs.CHECKPOINT
                )
            stack.enter_context(_locked(folder := runs.new_folder(out, plan.target)))
            runs.start_in(folder)
        session.begin(folder, trained=start is not None)
        origin = runs.read_record(folder).get("init") if resume else init and str(Path(init).resolve())
        typed = list(dict.fromkeys([*(runs.read_record(folder).get("given", ()) if resume else ()), *given]))
        runs.write_record(
            folder, plan.target, plan.spec.discretiser, options=plan.record(), init=origin, given=typed
        )
        runs.keep_in_hand(folder, plan.target, *([load_target(plan.discretise)] if plan.discretise else []))
        display = Display(quiet)
        display.announce(plan, folder, session.learner.device)
        try:
            with display:
                may_settle = not (callback or plan.options.curriculum or plan.options.limit)
                session.run([display.show, *([callback] if callback else [])], may_settle)
        except NotFiniteError as error:
            raise NotFiniteError(f"{error}. The last good policy is in {folder}") from None
        except KeyboardInterrupt:
            display.say(f"Interrupted. Go on from the last checkpoint with: luban train --resume {folder}")
            raise
        result, contest = _conclude(session)
        if painter:
            painter.paint(folder)
            problems = [
                record_gif(plan, result.policy, result.evaluation, folder),
                write_report(result, contest),
                painter.wait(),
            ]
            for problem in filter(None, problems):
                display.say(problem)
        display.summarise(result)
        return result


def _env_of(run: runs.RunPath, settings: Mapping[str, Any]) -> Target:
    """The env of an earlier run, without the discount that its gamma gave it."""
    target = runs.open_target(run, settings, advice="name it as `luban train TARGET --init RUN`")
    kept = {name: value for name, value in target.settings.items() if name != "discount"}
    return replace(target, settings=kept | dict(settings)) if target.takes_discount else target


def _locked(folder: Path) -> Any:
    with writing(folder):
        try:
            return FileLock(folder / runs.LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another process is training in {folder}") from None


def _extend(session: Session, given: Mapping[str, Any]) -> None:
    """Let a resumed run go on to a new budget, which counts from the run's start."""
    budget = session.budget
    if {"steps", "minutes"} & set(given):
        budget.last_step = None
    if budget.progress(session.options) >= 1:
        session.ending = "it had already finished; give a larger --steps or --minutes to go on"


def _conclude(session: Session) -> tuple[TrainingResult, Contest | None]:
    plan, judge, folder = session.plan, session.judge, session.folder
    policy = runs.load(folder / runs.BEST, discretise=plan.discretise)
    conclusion, ratings = conclude(plan, judge, policy), {}
    if plan.self_play:
        fitted = judge.ratings()
        ratings = fitted["bots"] | {"policy": fitted["policies"][str(judge.findings.best_steps)]}
    result = TrainingResult(
        folder,
        plan.record(),
        session.budget.steps,
        session.budget.seconds,
        session.ending,
        policy,
        conclusion.evaluations,
        conclusion.baselines,
        judge.threshold,
        ratings,
        conclusion.periods,
        any(check.get("kept") for check in judge.findings.checks) if judge.limits else None,
    )
    write_json(folder / runs.SUMMARY, {"target": plan.target.name, **result.to_json()})
    return result, conclusion.contest
