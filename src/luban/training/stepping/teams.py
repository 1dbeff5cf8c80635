"""Which seats of a game play together."""

from collections.abc import Sequence

import numpy as np

from luban.errors import InputError

Teams = tuple[str, ...]  # a team's name for each seat, or one of the two below
TOGETHER, ALONE = ("all",), ("none",)
ALIKE, OPPOSED = 0.6, -0.1  # correlations between the rewards of two seats


def team_numbers(teams: Sequence[str] | None, seats: int) -> np.ndarray:
    if tuple(teams or ALONE) in (TOGETHER, ALONE):
        return np.zeros(seats, int) if tuple(teams or ALONE) == TOGETHER else np.arange(seats)
    if teams is None or len(teams) != seats:
        raise InputError(f"teams must be all, none, or a name for each of the {seats} seats, as a,a,b,b")
    return np.array([list(dict.fromkeys(teams)).index(name) for name in teams])


def named(numbers: np.ndarray) -> Teams:
    """The shortest way to say it, which also holds for another number of seats."""
    count = len(set(numbers.tolist()))
    return TOGETHER if count == 1 else ALONE if count == len(numbers) else tuple(map(str, numbers))


def teams_from_rewards(rewards: np.ndarray, names_a_winner: bool, has_rivals: bool) -> Teams:
    """Seats are a team if their rewards, as [steps, seats], rise and fall together.

    Seats that are paid apart are rivals only if one's gain is another's loss, or the game has bots to beat.
    """
    seats, spread = rewards.shape[1], rewards.std(0)
    scores = (rewards - rewards.mean(0)) / np.where(spread > 0, spread, 1)
    correlation = scores.T @ scores / len(rewards)
    is_equal = np.array([(rewards == rewards[:, [seat]]).all(0) for seat in range(seats)])
    numbers = np.unique((is_equal | (correlation > ALIKE)).argmax(1), return_inverse=True)[1]
    if not numbers.any():
        # Rewards that never varied show nothing, and a game with a winner has a loser.
        return ALONE if names_a_winner or (has_rivals and not spread.any()) else TOGETHER
    return named(numbers) if names_a_winner or has_rivals or correlation.min() < OPPOSED else TOGETHER
