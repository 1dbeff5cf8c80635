"""Settles everything about a run before its folder is made, so that bad input leaves nothing behind."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

from luban.adapters.playing import declared_limit
from luban.adapters.targets import Target, load_target
from luban.errors import InputError, suggest
from luban.search.opening import obstacle_to_self_play
from luban.training import runs
from luban.training.algorithms.algorithm import Algorithm, PlaysItself, Traits
from luban.training.algorithms.registry import ALGORITHMS, algorithm_named, owners, takes
from luban.training.defaults import SHAPES, choose_algo, complete
from luban.training.inheriting import read_as, shape_of
from luban.training.options import MOST_STEPS, OWN_PARTS, checked, with_own_parts
from luban.training.policies.discretise import Discretiser
from luban.training.policies.features import origins_of
from luban.training.policies.own_parts import is_own, take_in
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.runs.changes import check_fit, require_readable
from luban.training.scoring.limits import limits_of
from luban.training.scoring.periods import Periods
from luban.training.seeds import Use, env_seed
from luban.training.stepping.games import known_bots
from luban.training.stepping.opening import World, is_game, is_self_play
from luban.training.stepping.teams import TOGETHER
from luban.training.stepping.watching import ends_by_itself, find_sets, find_teams, with_vocabulary
from luban.training.storage import read_tensors, reading

BUDGET = ("steps", "minutes", "early_stop")
FOR_ANY_ALGO = (
    "gamma",
    "bots",
    "teams",
    "curriculum",
    "episode_limit",
    "eval_episodes",
    "split",
    "limit",
    "tune",
)

FEW_STEPS = 200_000


@dataclass(frozen=True)
class Plan:
    target: Target
    options: Algorithm
    spec: PolicySpec
    compiled: bool
    reason: str  # for the choice of algorithm
    discretise: Discretiser | None = None
    recommended: tuple[str, ...] = ()  # the options that the env supplied
    changed_env: bool = False  # since the run that is resumed was last trained

    @property
    def self_play(self) -> bool:
        return is_self_play(self.target) and self.options.teams != TOGETHER

    @cached_property
    def periods(self) -> Periods:
        return Periods(self.target, self.options.split)

    def world(self) -> World:
        """That of training."""
        keys = [limit.metric for limit in limits_of(self.options.limit)]
        return World(self.periods["training"], self.options.episode_limit, self.options.teams, keys)

    def record(self) -> dict[str, Any]:
        """The options that apply, as a run keeps them."""
        return asdict(self.options)


def make_plan(
    target: Target, given: dict[str, Any], recommended: bool, discretise: Any, start: Policy | None
) -> Plan:
    """`given` comes before what the env recommends, which comes before the defaults."""
    given, advice = with_own_parts(given), _advice(target, recommended)
    if start:
        given = shape_of(start.spec, given) | given
        discretise = discretise or start.discretise
    if discretise:
        given = {"algo": _names(lambda each: each.discretises)[0]} | given
    if {"steps", "minutes"} & set(given):
        advice = {name: value for name, value in advice.items() if name not in BUDGET}

    traits, settings, bots = _inspect(target, given.get("bots", advice.get("bots")), given.get("seed", 0))
    traits = replace(traits, is_ordinary=not target.luban_class)
    if traits.is_ordinary and given.get("steps", FEW_STEPS + 1) <= FEW_STEPS:
        traits = replace(traits, compiled=False)  # a short budget makes each step dear
    teams = find_teams(target, given.get("teams", advice.get("teams")))
    if "teams" in given and not teams:
        raise InputError("the option teams is for games in which the learner may take every seat")
    if teams == TOGETHER:
        traits = replace(traits, self_play=traits.in_turns, team=traits.seats)
    algo, reason, advice = _algo_for(traits, given, advice)
    algorithm = algorithm_named(algo)
    chosen = advice | given | {"algo": algo, "teams": teams} | ({"bots": bots} if is_game(target) else {})
    if traits.self_play and not (issubclass(algorithm, PlaysItself) and bots):
        able = " or ".join(_names(lambda each: issubclass(each, PlaysItself)))
        if not (bots and target.has_bots):
            raise InputError(f"self-play needs {able}, and a game with at least one bot to be rated against")
        target, traits = target.with_settings(opponent=bots[-1]), replace(traits, self_play=False)
        chosen["teams"] = None
        reason += f"; against the bot {bots[-1]}, as only {able} plays itself"
    traits = _as_read(target, traits, algorithm, chosen, start)
    source = None
    if algorithm.discretises:
        discretise, source, states = _discretiser(target, discretise, chosen, start)
        traits = replace(traits, num_states=states)
    elif discretise:
        able = " and ".join(_names(lambda each: each.discretises))
        raise InputError(f"a discretiser belongs to {able}, but this run uses {algo}")
    if "discount" in settings and "discount" in target.settings and target.takes_discount:
        if given.get("gamma", target.settings["discount"]) != target.settings["discount"]:
            raise InputError("the setting discount and the option gamma must be equal; give only one of them")
        chosen |= checked({"gamma": target.settings["discount"]})
    options = complete(algorithm, traits, chosen)
    if "discount" in settings and target.takes_discount:
        target = target.with_settings(discount=options.gamma)
    if traits.self_play and (options.limit or options.tune):
        raise InputError("a limit or tuning needs one player, so name an opponent with --set opponent=NAME")
    for name in options.curriculum or ():
        if name not in settings:
            raise InputError(f"the curriculum names {name!r}, which is no setting. {suggest(name, settings)}")
    if start:
        require_readable(start.interface, traits.interface, "the policy to start from", ranges_may_move=True)
    spec = replace(options.policy_spec(traits.interface), discretiser=source)
    if spec.normalise:
        spec = replace(spec, origins=start.spec.origins if start else traits.origins)
    used = tuple(name for name in advice if name not in given)
    return Plan(target, options, spec, traits.compiled, reason, discretise, used)


def resumed_plan(
    run: runs.RunPath, target: Any, settings: Mapping[str, Any], given: dict[str, Any], discretise: Any
) -> Plan:
    folder, record = runs.folder_of(run), runs.read_record(run)
    for name in OWN_PARTS:
        if is_own(given.get(name)) and is_own(stored := record.get("options", {}).get(name)):
            take_in(given[name], stored)
            given = {other: value for other, value in given.items() if other != name}
    if fixed := sorted(set(given) - {*BUDGET, "media"}):
        raise InputError(
            f"a resumed run keeps its options, so {fixed[0]} cannot change. Start a new one with --init"
        )
    with reading(folder / runs.RECORD):
        options = checked(record["options"], f" in {folder / runs.RECORD}")
        changed = [name for name in settings if "'unsaved'" not in repr(record["settings"].get(name))]
    if changed:
        raise InputError(
            f"a resumed run keeps its settings, so {changed[0]} cannot change. Start a new one with --init"
        )
    if {"steps", "minutes"} & set(given):
        options |= {"steps": MOST_STEPS, "minutes": None, "early_stop": False}
    opened = runs.open_target(run, settings, target, "name it as `luban train TARGET --resume RUN`")
    traits = _inspect(opened, options.get("bots"), options["seed"])[0]
    with reading(folder / runs.CHECKPOINT):
        spec = PolicySpec.from_json(read_tensors(folder / runs.CHECKPOINT)[1]["policy"])
    changed_env = check_fit(spec.interface, traits.interface, folder, opened)
    # The weights depend on the bounds that the observation had. All else follows the env.
    interface = replace(read_as(spec.interface, traits.interface), observations=spec.interface.observations)
    spec = replace(spec, interface=interface)
    if source := spec.discretiser:
        discretise = (
            load_target(discretise).creator if discretise else runs.find_discretiser(source, folder, opened)
        )
    return Plan(
        opened,
        algorithm_named(options["algo"])(**options | given),
        spec,
        traits.compiled,
        "resumed",
        discretise,
        changed_env=changed_env,
    )


def _advice(target: Target, recommended: bool) -> dict[str, Any]:
    advice = checked(getattr(target.creator, "train_options", None) or {}, " in the env's train_options")
    if not recommended:
        advice = {name: value for name, value in advice.items() if name in ("bots", "teams")}  # not tunings
    if course := advice.pop("curriculum", None):  # it must not move a setting that the user has fixed
        free = {name: ends for name, ends in course.items() if name not in target.settings}
        advice |= {"curriculum": free} if free else {}
    return with_own_parts(advice)


def _algo_for(
    traits: Traits, given: dict[str, Any], advice: dict[str, Any]
) -> tuple[str, str, dict[str, Any]]:
    """The algorithm, the reason for it, and the part of the env's advice that applies to it."""
    algo, reason = choose_algo(traits, advice if "algo" not in advice else {})
    intended = advice.get("algo", algo)
    if "algo" in given:
        algo, reason = given["algo"], "as asked"
    elif "algo" in advice and takes(algorithm_named(intended), given):
        algo, reason = intended, "as the env recommends"
    elif not takes(algorithm_named(algo), given):
        algo, reason = choose_algo(traits, given)
    if algo != intended:
        advice = {name: value for name, value in advice.items() if name in FOR_ANY_ALGO}
    algorithm = algorithm_named(algo)
    for name in given:
        if not takes(algorithm, [name]):
            raise InputError(
                f"the option {name} belongs to {' and '.join(owners(name))}, but this run uses {algo}"
            )
    unused = SHAPES if "network" in given else ()
    advice = {
        name: value for name, value in advice.items() if takes(algorithm, [name]) and name not in unused
    }
    return algo, reason, advice


def _as_read(
    target: Target,
    traits: Traits,
    algorithm: type[Algorithm],
    chosen: Mapping[str, Any],
    start: Policy | None,
) -> Traits:
    """With the structure that the policy will see in the observation."""
    interface = traits.interface
    if start:
        start.fit_to(interface)
        interface = read_as(start.interface, interface)
    elif takes(algorithm, ["sets"]):
        interface = interface if "network" in chosen else find_sets(target, interface, chosen.get("sets"))
        interface = with_vocabulary(target, interface)
    return replace(traits, interface=interface, has_an_end=bool(interface.sets) and ends_by_itself(target))


def _names(test: Callable[[type[Algorithm]], bool]) -> list[str]:
    return [algo for algo, algorithm in ALGORITHMS.items() if test(algorithm)]


def _inspect(
    target: Target, wanted_bots: Any, seed: int
) -> tuple[Traits, Mapping[str, Any], tuple[str, ...]]:
    """Builds one copy, to see its spaces, its settings and its bots."""
    bots: tuple[str, ...] = ()
    seed = env_seed(seed, Use.TRAINING)
    with World(target) as world:
        if is_game(target):
            stepper = world.match(1, seed)
            bots = known_bots(wanted_bots, stepper.env)
        elif wanted_bots:
            raise InputError("the option bots is for games with several seats")
        if not is_self_play(target):
            stepper = world.solo(1, seed)  # type: ignore[assignment]
        inner = getattr(stepper.env, "unwrapped", stepper.env)
        settings = dict(getattr(inner, "settings", {}))
        traits = Traits(
            stepper.interface,
            stepper.has_cheap_steps,
            is_self_play(target),
            declared_limit(stepper.env),
            None,
            origins_of(stepper.interface.observations, stepper.obs),
            seats=stepper.rows,
            in_turns=stepper.in_turns,
            search_obstacle=cache(partial(obstacle_to_self_play, inner)),
        )
    return traits, settings, bots


def _discretiser(target: Target, given: Any, options: Mapping[str, Any], start: Policy | None) -> Any:
    """The function, the name under which a run keeps it, and its number of states."""
    own = getattr(target.creator, "discretise", None)
    if options.get("bins") or not (given or own):
        return None, None, None
    function: Any
    if given and given is not own:
        named = load_target(given)
        function, source, states = named.creator, named.name, len(start.table) if start else None
    else:
        function, source, states = own, "env", getattr(target.creator, "num_states", None)
    if not (states := options.get("num_states", states)):
        raise InputError("a discretiser needs num_states, the number of states that it gives")
    return function, source, states
