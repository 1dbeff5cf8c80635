"""Judges the explored episodes as they stand, without playing any more."""

from collections import Counter

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection.source import OBSERVATION, REWARD, TERMINATED

LARGE_FEATURE, TINY_FEATURE = 40.0, 0.005
LARGE_REWARD, LARGE_USUAL_REWARD, TINY_REWARD = 200.0, 30.0, 2e-3
WIDE_ACTION, NARROW_ACTION = 5.0, 0.1


def survey(lab: Lab) -> None:
    judge_action_space(lab)
    episodes = [e for e in lab.episodes if len(e) and len(e.observations) > 1]
    if not episodes:
        return
    _, rewards, observations = stats.transitions(episodes)
    if "obs-scale" not in lab.unchecked:
        judge_features(lab, observations)
    if "reward-scale" not in lab.unchecked:
        judge_reward_scale(lab, episodes, rewards)
    judge_running_total(lab, episodes)
    judge_time_limit(lab, episodes)
    judge_enumeration(lab, episodes)


def judge_action_space(lab: Lab) -> None:
    controls = lab.controls
    for index in np.flatnonzero(~controls.whole):
        low, high = controls.declared[:, index]
        if max(abs(low), abs(high)) > 1e30:
            why = "has no bounds, which SAC and TD3 refuse and which no policy can scale itself to"
        elif max(abs(low), abs(high)) >= WIDE_ACTION or low >= 1 or high <= -1:
            why = f"ranges over [{low:g}, {high:g}], but a new policy only tries values near [-1, 1]"
        elif 0 < high - low <= NARROW_ACTION:
            why = (
                f"ranges over [{low:g}, {high:g}], so nearly all that "
                "a new policy tries is clipped to a bound"
            )
        else:
            continue
        name = controls.names[index]
        lab.warn("action-scale", name, f"{name} {why}", place=lab.source.find(r"action_space\s*="))


def judge_features(lab: Lab, table: np.ndarray) -> None:
    features = lab.features
    sizes, spans = np.percentile(np.abs(table), [90, 99.5], axis=0), np.ptp(table, axis=0)
    numbers = np.flatnonzero(features.kinds == "number")
    for part in features.parts:
        block = table[:, part.start : part.start + part.kept.size]
        if part.is_image and part.space.dtype != np.uint8 and block.max() > LARGE_FEATURE:
            text = (
                f"{part.name} is a {part.space.dtype} image that reaches "
                f"{block.max():.4g}; trainers rescale uint8 only"
            )
            lab.warn("obs-scale", part.name, text, position=OBSERVATION)
    for feature in sorted(numbers, key=lambda each: -sizes[0, each]):
        column, name = table[:, feature], features.names[feature]
        moves = np.unique(column).size > 20
        others = sizes[0, numbers[numbers != feature]]
        beside = (
            f", beside features of size {np.median(others):.2g}"
            if others.size and np.median(others) > 0
            else ""
        )
        text = f"{name} ranges from {column.min():.6g} to {column.max():.6g}{beside}"
        if sizes[0, feature] > LARGE_FEATURE or sizes[1, feature] > 20 * LARGE_FEATURE:
            lab.warn("obs-scale", name, text, feature=int(feature), position=OBSERVATION)
        elif moves and 1e-12 < spans[feature] < TINY_FEATURE:
            # Among many features, one that hardly moves is usually a joint at rest.
            severity = "warning" if len(numbers) <= 10 or np.median(spans[numbers]) < TINY_FEATURE else "note"
            text += ", too little change for a network to notice"
            lab.sight("obs-scale", name, text, severity=severity, feature=int(feature), position=OBSERVATION)
    if len(table) < 500:
        return
    limits = features.limits()
    constant = [f for f in numbers if spans[f] == 0 and not features.is_mask[f]]
    pinned = ((table == limits[0]) | (table == limits[1])).mean(axis=0)
    saturated = [f for f in numbers if pinned[f] > 0.6 and np.unique(table[:, f]).size > 50]
    for found, what in ((constant, "never changed"), (saturated, "sat at a bound for most steps")):
        if found:
            names = ", ".join(features.names[f] for f in found[:6]) + f" and {len(found) - 6} more" * (
                len(found) > 6
            )
            lab.note("obs-constant", what, f"{names} {what} in {len(table):,} steps of exploring")


def judge_reward_scale(lab: Lab, episodes: list[Episode], rewards: np.ndarray) -> None:
    sizes = np.abs(rewards)
    example = max(episodes, key=lambda episode: np.abs(episode.rewards).max())
    example = example.start(int(np.abs(example.rewards).argmax()) + 1)
    text = (
        f"a step pays from {rewards.min():.4g} to {rewards.max():.4g}, "
        f"and {sizes.mean():.3g} in size on average"
    )
    usual = np.percentile(sizes, 75)
    if sizes.max() > LARGE_REWARD or usual > LARGE_USUAL_REWARD or 0 < sizes.max() < TINY_REWARD:
        lab.warn("reward-scale", "reward", text, example, position=REWARD)
    elif sizes.max() > 25:
        lab.note("reward-scale", "reward", text, example, position=REWARD)


def judge_running_total(lab: Lab, episodes: list[Episode]) -> None:
    """A reward that starts near nothing, moves by small steps, grows, and is not a matter of the state."""
    long = [e for e in episodes if len(e) >= 20 and np.isfinite(e.observations).all() and not e.broken]
    if len(long) < 8:
        return
    series = [np.array(episode.rewards[:150]) for episode in long]
    moves = np.concatenate([np.diff(rewards) for rewards in series])
    first, late = np.mean([abs(r[0]) for r in series]), np.mean([abs(r[-2]) for r in series])
    if np.count_nonzero(moves) < 20:
        return
    move = np.abs(moves[moves != 0]).mean()
    before = np.concatenate([rewards[:-1] for rewards in series])
    views = np.concatenate([e.observations[2 : len(r) + 1] for e, r in zip(long, series, strict=True)])
    groups = np.concatenate([np.full(len(rewards) - 1, number) for number, rewards in enumerate(series)])
    views = views[:, ~stats.clock_features(long)]
    if first > 3 * move or late < 3.5 * move or late < 5 * first or not before.std():
        return
    if before.max() <= 0 and (moves > 0).mean() > 0.05:  # a cost that also shrinks, as that of a queue does
        return
    kept = 1 + (moves @ before) / (before @ before)  # how much of one step's reward is in the next
    if kept > 0.985 and stats.predictability(views, (before + moves)[:, None], groups)[0] < 0.8:
        example = max(long, key=lambda episode: abs(episode.rewards[19]))
        shown = ", ".join(f"{example.rewards[step]:.3g}" for step in (0, 4, 9, 19))
        text = f"each step pays all that the earlier steps paid, again: steps 1, 5, 10 and 20 pay {shown}"
        lab.warn("reward-cumulative", "reward", text, example.start(20), position=REWARD)


def judge_time_limit(lab: Lab, episodes: list[Episode]) -> None:
    """Episodes that terminate at one step, the latest of all, though nothing observed announces it."""
    limit = max(map(len, episodes))
    full = [e for e in episodes if len(e) == limit and e.ended and np.isfinite(e.observations[:-1]).all()]
    lengths = Counter(map(len, episodes))
    if limit < 15 or len(full) < 3 or not all(episode.terminated for episode in full):
        return
    if lengths[limit] < 2 * (lengths[limit - 1] + lengths[limit - 2]) or len({e.policy for e in full}) < 2:
        return
    stack = np.array([episode.observations[:-1] for episode in full[:40]])
    clocks = stack[0][:, stats.clock_features(full)]
    if clocks.size and not np.isclose(clocks[:-1], clocks[-1], rtol=0, atol=1e-6).all(axis=1).any():
        return
    last, earlier = stack[:, -1], stack[:, : -max(2, limit // 10)]
    if ((last.min(axis=0) > earlier.max(axis=(0, 1))) | (last.max(axis=0) < earlier.min(axis=(0, 1)))).any():
        return
    table = stack.reshape(-1, stack.shape[2])[:, :150]
    steps = np.tile(np.arange(limit, dtype=float), len(stack))
    if stats.residuals(np.hstack([table, np.abs(table), table != 0]), steps).std() < 0.5:
        return
    text = (
        f"{len(full)} episodes are reported as terminated at exactly "
        f"step {limit}, and the observation does not "
        "show the time. The agent learns that the world ends there without warning"
    )
    if not end_is_announced(lab, full):
        report_time_limit(lab, text, full[0])


def end_is_announced(lab: Lab, timed_out: list[Episode]) -> bool:
    """Whether one or two features, as the sine and cosine of the hour, mark the step before the end."""
    limit = len(timed_out[0])
    full = [e for e in lab.episodes if len(e) == limit and e.terminated and not e.broken][:40] or timed_out
    if len(full) < 3:
        return False
    stack = np.array([episode.observations[:limit] for episode in full])
    marks = np.flatnonzero(np.ptp(stack[:, -1], axis=0) < 1e-6)
    # The first observation may look like the last, as noon does, without misleading for long.
    return (
        bool(marks.size)
        and not np.isclose(stack[:, 1:-1, marks], stack[0, -1, marks], rtol=0, atol=1e-6).all(axis=2).any()
    )


def report_time_limit(lab: Lab, text: str, episode: Episode) -> None:
    """Where the last step pays out what the play has built up, the task does end there."""
    full = [e for e in lab.episodes if len(e) == len(episode) and e.terminated and not e.broken] or [episode]
    usual = np.percentile(np.abs(np.concatenate([e.rewards[:-1] for e in full])), 99)
    lasts = np.array([e.rewards[-1] for e in full])
    # A penalty is rather a deadline that the agent could not see coming.
    if np.mean(lasts > 1.5 * usual) > 0.3 and len(np.unique(lasts)) > 3 and not episode.truncated:
        text = f"the task is settled at step {len(episode)}, but the observation does not show the time left"
        lab.note("timeout-as-terminal", "terminated", text, episode, position=TERMINATED)
    else:
        lab.warn("timeout-as-terminal", "terminated", text, episode, position=TERMINATED)


def judge_enumeration(lab: Lab, episodes: list[Episode]) -> None:
    """Many choices whose effects are graded steps of one or a few quantities."""
    controls = lab.controls
    actions = np.concatenate([episode.actions[: len(episode.observations) - 1] for episode in episodes])
    moves = np.concatenate([np.diff(episode.observations, axis=0) for episode in episodes])
    moves = stats.standardise(np.nan_to_num(moves[:, lab.features.kinds == "number"][:, :64]))
    for index in np.flatnonzero(controls.whole & ~controls.boxed & (controls.high - controls.low >= 10)):
        choices, counts = np.unique(actions[:, index], return_counts=True)
        if len(choices) < 11 or np.median(counts) < 15 or not moves.size:
            continue
        effects = np.array([moves[actions[:, index] == choice].mean(axis=0) for choice in choices])
        strengths = np.linalg.svd(effects - effects.mean(axis=0), compute_uv=False) ** 2
        rank = int(np.searchsorted(np.cumsum(strengths), 0.9 * strengths.sum())) + 1
        if strengths.sum() / len(choices) > 0.3 and 3**rank <= len(choices):
            name = controls.names[index]
            text = (
                f"the {len(choices)} choices of {name} act like grades "
                f"of {rank} continuous control{'s' * (rank > 1)}"
            )
            lab.note(
                "action-enumerates", name, text, place=lab.source.find(r"action_space\s*=|action\s*=\s*luban")
            )
