"""What a little random play shows of an env, before a run is settled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from luban.adapters.base import BatchView
from luban.adapters.targets import Target
from luban.spaces.leaves import Arrays
from luban.spaces.nesting import part_at
from luban.training.policies.sets.finding import with_sets
from luban.training.policies.spec import Interface
from luban.training.policies.vocabulary import is_open, learnt_from
from luban.training.scoring.baselines import RandomPlayer
from luban.training.stepping.opening import World, is_self_play
from luban.training.stepping.stepper import Step, Stepper
from luban.training.stepping.teams import ALONE, Teams, named, team_numbers, teams_from_rewards

COPIES, STEPS = 32, 24  # to see whether the order of an array matters
ENOUGH_PAID = 200  # steps with a reward, to see who shares them
MOST_STEPS, STARTS = 300, 100


def find_teams(target: Target, given: Sequence[str] | None = None) -> Teams | None:
    """None where the learner has one seat."""
    if not is_self_play(target):
        return None
    with World(target) as world:
        games = world.games(1)
        seats, has_rivals, is_cheap = games.seats, len(games.bots) > 1, getattr(games, "compiled", False)
        is_declared = isinstance(games, BatchView)
        has_winner = is_declared and games.batch.blueprint.has_winner
    if given:
        return named(team_numbers(given, seats))
    if seats == 2 and (has_winner or (has_rivals and not is_declared)):  # a duel needs no trial
        return ALONE
    with World(target) as world:
        stepper, enough = world.match(256 if is_cheap else 4, 0), ENOUGH_PAID
        paid = []
        for step in islice(_random_play(stepper), MOST_STEPS):
            paid.append(step.reward.reshape(-1, stepper.seats))
            enough -= paid[-1].any(1).sum()
            if len(paid) >= STEPS and enough <= 0:
                break
    return teams_from_rewards(np.concatenate(paid), has_winner, has_rivals)


def find_sets(target: Target, interface: Interface, wanted: Sequence[str] | None) -> Interface:
    """The env's interface, with the sets that a network should read as such."""

    def watch() -> Arrays:
        seen = [step.obs for step in islice(_random_play(_opened(world, COPIES)), STEPS)]
        return tuple(map(np.stack, zip(*seen, strict=True)))

    with World(target) as world:
        blueprint = _opened(world, 1).inner.batch.blueprint if target.declarations else None
        return with_sets(interface, blueprint, wanted, watch)


def with_vocabulary(target: Target, interface: Interface) -> Interface:
    """With the texts and the kinds of tile that many starts and some random play show."""
    unsaid = [leaf for leaf in interface.observations if is_open(leaf)]
    if not unsaid:
        return interface
    with World(target) as world:
        stepper, seen = _opened(world, 8), []
        player = RandomPlayer(stepper.interface, np.random.default_rng(0))
        for start in range(STARTS):
            stepper.restart(start * stepper.copies)
            seen.append(stepper.whole)
            for _ in range(MOST_STEPS if start == 0 else 0):
                stepper.step(player.act(stepper.obs, stepper.mask))
                seen.append(stepper.whole)
    known = {
        leaf: learnt_from(leaf, np.concatenate([np.ravel(part_at(obs, leaf.path)) for obs in seen]))
        for leaf in unsaid
    }
    return replace(interface, observations=tuple(known.get(leaf, leaf) for leaf in interface.observations))


def ends_by_itself(target: Target) -> bool:
    """Whether most episodes of random play soon terminate, as those of a task with an end do."""
    with World(target) as world:
        ends = (step for step in islice(_random_play(_opened(world, 4)), MOST_STEPS) if step.ended.any())
        flags = [flag for step in islice(ends, 4) for flag in step.terminated[step.ended]]
        return 2 * sum(flags) > len(flags)


def _opened(world: World, copies: int) -> Stepper:
    return world.match(copies, 0) if is_self_play(world.target) else world.solo(copies, 0)


def _random_play(stepper: Stepper) -> Iterator[Step]:
    player = RandomPlayer(stepper.interface, np.random.default_rng(0))
    while True:
        yield stepper.step(player.act(stepper.obs, stepper.mask))
