"""Whether a PettingZoo env keeps its books: who is in the game, and whose turn it is."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from luban.doctor.harness.lab import Halt, Inapplicable, Lab
from luban.doctor.inspection.one_seat import is_in_turns, random_action, started

STEPS, LONGEST, MOST_GAMES = 3000, 600, 60
RESULTS = ("observations", "rewards", "terminations", "truncations")


@dataclass
class Turns:
    """One game in turns: who moved while somebody else could have."""

    seed: int
    movers: list[Any] = field(default_factory=list)
    present: set[Any] = field(default_factory=set)


def protocol(lab: Lab) -> None:
    if not lab.is_pettingzoo:
        raise Inapplicable("it is no PettingZoo env")
    env, rng, allowance = lab.build_raw(), lab.rng("protocol"), lab.allow(STEPS)
    games: list[Turns] = []
    try:
        while (
            allowance
            and len(games) < MOST_GAMES
            and not lab.broke("agent-vanishes", "turn-stuck", "bad-return")
        ):
            games.append(game := Turns(lab.seed(len(games))))
            lab.enter("reset")
            lab.ambient.fix(game.seed)
            (_play_in_turns if is_in_turns(env) else _play_at_once)(lab, env, game, rng)
    except Exception as error:
        text = (
            f"a game of legal actions from seed {games[-1].seed} raises "
            f"{type(error).__name__}: {error!s:.200}"
        )
        lab.sight("action-crash", "game", text, place=lab.source.raised_at(error))
    finally:
        lab.close(env)
    _judge_turns(lab, games)
    if lab.broke("agent-vanishes", "turn-stuck", "bad-return", "action-crash"):
        raise Halt("its agents cannot be followed until that is mended")


def _vanishes(lab: Lab, game: Turns, step: int, text: str) -> None:
    place = lab.source.find(r"agents\.remove|self\.agents\s*=|del self\.agents", within="step")
    text = f"at step {step} of a game from seed {game.seed}, {text}"
    lab.sight("agent-vanishes", "agents", text, place=place or lab.source.last_return("step"))


def _play_at_once(lab: Lab, env: Any, game: Turns, rng: np.random.Generator) -> None:
    views, infos = started(env, game.seed)
    for step in range(1, LONGEST + 1):
        if not (acting := list(env.agents)):
            return
        actions = {
            agent: random_action(env, agent, views.get(agent), infos.get(agent), rng) for agent in acting
        }
        lab.steps += 1
        lab.enter("step")
        result = env.step(actions)
        if len(result) != 5 or not all(isinstance(part, dict) for part in result):
            text = (
                "step does not return five dicts: observations, rewards, terminations, truncations and infos"
            )
            return lab.sight("bad-return", "step", text, place=lab.source.last_return("step"))
        views, _, terminated, truncated, infos = result
        for agent in acting:
            is_over = terminated.get(agent) or truncated.get(agent)
            if agent not in env.agents and not is_over:
                text = f"{agent} leaves env.agents without being reported as terminated or truncated"
                return _vanishes(lab, game, step, text)
            # PettingZoo's own tutorials give no last observation.
            missing = [name for name, part in zip(RESULTS, result, strict=False) if agent not in part]
            if missing[bool(is_over and missing[:1] == ["observations"]) :]:
                return _vanishes(
                    lab, game, step, f"{agent} has acted, but is missing from the {' and '.join(missing)}"
                )
            if is_over and agent in env.agents:
                return _vanishes(lab, game, step, f"{agent} is reported as finished, but stays in env.agents")


def _play_in_turns(lab: Lab, env: Any, game: Turns, rng: np.random.Generator) -> None:
    env.reset(seed=game.seed)
    game.present = set(env.agents)
    for step in range(1, LONGEST + 1):
        if not env.agents:
            return
        mover = env.agent_selection
        if mover not in env.agents:
            return _stuck(
                lab, f"at step {step} from seed {game.seed} the turn is with {mover}, who has left the game"
            )
        live = [agent for agent in env.agents if not (env.terminations[agent] or env.truncations[agent])]
        observation, *_, info = env.last()
        game.movers += [mover] * (mover in live and len(live) > 1)
        lab.steps += 1
        lab.enter("step")
        env.step(random_action(env, mover, observation, info, rng) if mover in live else None)
        if gone := [agent for agent in live if agent not in env.agents]:
            text = (
                f"{gone[0]} leaves env.agents before it has had a last "
                "turn, to be told of its ending and reward"
            )
            return _vanishes(lab, game, step, text)
        if mover not in live and mover in env.agents and env.agent_selection == mover:
            return _stuck(
                lab, f"{mover} has finished, but step(None) neither removes it nor passes the turn on"
            )


def _stuck(lab: Lab, text: str, severity: str = "error") -> None:
    place = lab.source.find(r"agent_selection\s*=[^=]", within="step") or lab.source.method("step")
    lab.sight("turn-stuck", "agent_selection", text, severity=severity, place=place)


def _judge_turns(lab: Lab, games: list[Turns]) -> None:
    games = [game for game in games if len(game.movers) >= 2 * len(game.present)]
    moves = Counter(mover for game in games for mover in game.movers)
    if moves.total() < 100:
        return
    if idle := sorted(set.intersection(*(game.present for game in games)) - set(moves), key=str):
        return _stuck(
            lab, f"{idle[0]} never gets the turn in {moves.total():,} moves of {len(games)} games", "warning"
        )
    tails = [(len(list(next(groupby(game.movers[::-1]))[1])), game) for game in games]
    stuck = [(tail, game) for tail, game in tails if tail >= max(8, len(game.movers) / 2)]
    # A mover that earns another turn loses it again, in games that it does not end.
    runs = [len(list(run)) for game in games for _, run in groupby(game.movers)]
    passed_on = sorted((Counter(runs) - Counter(tail for tail, _ in tails)).elements())
    if len(stuck) >= max(2, 0.2 * len(games)) and np.median([tail for tail, _ in stuck]) > 4 * max(
        passed_on, default=1
    ):
        tail, game = max(stuck, key=lambda each: each[0])
        text = (
            f"from seed {game.seed}, {game.movers[-1]} keeps the turn for "
            f"the last {tail} of {len(game.movers)} moves"
        )
        _stuck(
            lab,
            f"{text} while others are still in the game; likewise in {len(stuck)} of {len(games)} games",
            "warning",
        )
