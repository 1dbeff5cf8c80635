"""Whole duels: what must always hold, how the bots rank, and a person's controls."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import luban
from luban.envs.moba.duel.actions import Button, Target

DUEL = "luban/Duel-v0"
PLAYERS = ["random", "hard", "pusher", "medium", "easy"]


def mixed_play(games, rng):
    """Random legal actions, with bots in most seats so that kills and sieges happen too."""
    names = np.resize(np.array(PLAYERS, object), (games.num_envs, 2))
    is_random = (names == "random") | (rng.random(names.shape) < 0.1)
    return np.where(is_random[..., None], games.legal_actions(rng), games.suggest(names))


def finish(blue, red, count):
    games = luban.make_games(DUEL, count)
    games.reset(seed=3)
    names, ended = np.array([[blue, red]] * count, object), [False]
    while not all(ended):
        _, _, terminated, truncated, info = games.step(games.suggest(names))
        ended = terminated | truncated
    return info


def test_has_kaiwus_spaces_masks_and_reward_terms():
    games = luban.make_games(DUEL)
    observation, info = games.reset(seed=0)
    assert observation.shape == (1, 2, 491) and info["action_mask"].shape == (1, 2, 172)
    assert games.single_action_space.nvec.tolist() == [12, 16, 16, 16, 16, 8]
    rows = ["".join(str(int(flag)) for flag in row) for row in games.action_layout.uses]
    assert (
        " ".join(rows)
        == "100000 100000 111000 100001 100111 100000 100111 100000 100111 100000 100000 100001"
    )
    assert not info["action_mask"][..., [0, 12, 28, 44, 60]].any()
    terms = ["dead", "ep_rate", "exp", "hp_point", "kill", "last_hit", "money", "tower_hp_point", "win"]
    assert list(games.reward_terms()) == [*terms, "hiding"]
    assert games.batch.blueprint.record.dtype.itemsize < 32 * 1024


def test_invariants_hold_and_no_feature_is_filler():
    games, rng = luban.make_games(DUEL, 20), np.random.default_rng(0)
    low = high = games.reset(seed=0)[0]
    gold = games.get("heroes.gold")
    for step in range(3000):
        observation, reward, terminated, _, info = games.step(mixed_play(games, rng))
        low, high = np.minimum(low, observation), np.maximum(high, observation)
        assert (reward[:, 0] == -reward[:, 1]).all()
        if step % 7:
            continue
        hp, alive, cooldowns = (games.get(name) for name in ("units.hp", "units.alive", "heroes.cooldowns"))
        assert (hp >= 0).all() and (hp <= games.get("units.max_hp")).all() and ((hp > 0) == alive).all()
        assert (
            alive.sum(1) - alive[:, [0, 1, 2, 15, 16, 17]].sum(1) == games.get("camps.count").sum(1)
        ).all()
        assert (hp[:, [2, 17]][alive[:, [1, 16]]] == 3000).all()
        flying = games.get("units.blow") * (games.get("units.flight") > 0)
        assert (flying.sum(1) == games.get("units.incoming").sum(1)).all()
        assert (cooldowns >= 0).all() and (cooldowns < [60, 120, 250, 600, 600]).all()
        assert (games.get("heroes.mana") >= 0).all() and (games.get("heroes.gold") >= gold).all()
        gold, masks = games.get("heroes.gold"), info["action_mask"]
        assert masks[..., Button.WAIT].all() and masks[..., 76:].reshape(-1, 8).any(1).all()
    assert terminated.any() and games.get("kills").any() and not info["illegal_actions"].any()
    assert low.min() >= -1 and high.max() <= 1
    constant = np.flatnonzero(low.min((0, 1)) == high.max((0, 1)))
    assert [games.feature_names[index] for index in constant] == []


def test_swapping_the_seats_swaps_everything_exactly():
    games, swapped, dealer = (luban.make_games(DUEL, 10) for _ in range(3))
    rng = np.random.default_rng(1)
    for batch in (games, swapped):
        batch.reset(seed=5)
    for _ in range(2500):
        dealer.restore(games.snapshot())  # bots draw random numbers, so they work on a copy
        actions = mixed_play(dealer, rng)
        ours, theirs = games.step(actions), swapped.step(actions[:, ::-1])
        assert (ours[0] == theirs[0][:, ::-1]).all() and (ours[1] == theirs[1][:, ::-1]).all()
        assert (ours[4]["action_mask"] == theirs[4]["action_mask"][:, ::-1]).all()
    assert games.get("deaths").any()


def test_bots_play_alike_from_both_seats():
    info = finish("hard", "hard", 48)
    lead = np.diff(info["last_hits"]).ravel()
    assert abs(lead.mean()) < 3 * lead.std() / np.sqrt(len(lead))
    assert abs(info["outcome"][:, 0].sum()) < 3 * np.sqrt(np.abs(info["outcome"][:, 0]).sum())


@pytest.mark.parametrize(("better", "worse"), [("easy", "random"), ("medium", "easy"), ("hard", "medium")])
def test_each_bot_beats_the_one_below(better, worse):
    assert np.mean(finish(worse, better, 40)["outcome"][:, 1] == 1) >= 0.8


@pytest.mark.parametrize("weak", ["random", "idle", "pusher"])
def test_hard_beats_mindless_play_and_last_hits(weak):
    info = finish("hard", weak, 50)
    assert np.mean(info["outcome"][:, 0] == 1) >= 0.98
    if weak == "idle":
        assert info["last_hits"][:, 0].sum() >= 0.7 * (info["last_hits"] + info["missed_hits"])[:, 0].sum()


def test_compiled_and_interpreted_take_the_same_steps():
    compiled, interpreted = luban.make_games(DUEL), luban.make_games(DUEL, compiled=False)
    compiled.reset(seed=2)
    for step in range(2000):
        if step % 20 == 0:
            interpreted.restore(compiled.snapshot())
            expected = interpreted.step(interpreted.suggest("hard"))
        outcome = compiled.step(compiled.suggest("hard"))
        if step % 20 == 0:
            np.testing.assert_allclose(outcome[0], expected[0], atol=1e-6)
            np.testing.assert_allclose(outcome[1], expected[1], atol=1e-9)


def test_passes_pettingzoos_api_test():
    parallel_api_test(luban.parallel_env(DUEL), num_cycles=200)


@pytest.mark.parametrize("seat", [0, 1])
def test_controls_follow_the_screen_from_either_seat(seat):
    games = luban.make_games(DUEL)
    games.reset(seed=0)
    for side in range(2):
        games.set(f"units[{15 * side}].x", 6.0 * side - 3)
        games.set(f"units[{15 * side}].z", 0.0)
    games.set(f"heroes[{seat}].level", 4)
    start, x = games.snapshot(), 6.0 * seat - 3

    def press(key, mouse=(0.0, 0.0)):
        games.restore(start)
        actions = games.suggest("idle")
        actions[0, seat] = games.batch.view(0).controls(seat, luban.Keys(held={key}, mouse=mouse))
        games.step(actions)
        return actions[0, seat], games.batch.view(0)

    assert press("d")[1].hero(seat).x == pytest.approx(x + 0.4)
    assert press("right click", (x, -5.0))[1].hero(seat).z == pytest.approx(-0.4)
    assert press("left click", (-x, 0.0))[0][[0, 5]].tolist() == [Button.ATTACK, Target.ENEMY]
    assert press("q", (x, 3.0))[1].heroes[seat].bolt.heading_z == pytest.approx(1)
    assert press("r", (x + 6, 3.0))[1].barrage_gap(seat, games.batch.view(0).hero(seat)) == pytest.approx(
        6.7, abs=1
    )
    assert press("f", (x - 1, 0.0))[1].hero(seat).x == pytest.approx(x - 4.5)
    assert press("b")[1].heroes[seat].recall > 0
    assert press("h")[0][0] == Button.WAIT  # it is unhurt


def test_every_stage_of_a_game_can_be_drawn():
    games = luban.make_games(DUEL, render_mode="rgb_array")
    games.reset(seed=0)
    frames, ended = [], False
    while not ended:
        ended = games.step(games.suggest([["pusher", "hard"]]))[2][0]
        if ended or games.get("steps")[0] % 97 == 0:
            frames.append(games.render())
    assert frames[0].shape == (440, 920, 3) and len({frame.tobytes() for frame in frames}) == len(frames)


def test_the_manual_documents_every_index_as_declared():
    folder = Path(__file__).parents[3] / "docs" / "moba"
    page = runpy.run_path(str(folder / "generate.py"))["observation_page"]()
    assert page == (folder / "duel-observation.md").read_text(encoding="utf-8"), "run docs/moba/generate.py"
    assert "| 480-490 | `match` |" in page and "| 10 | `clock` | 0 to 6000 | Steps played |" in page


def test_the_shipped_policy_is_small_and_beats_hard():
    file = luban.make_games(DUEL).rules.trained["champion"]
    assert file.stat().st_size < 3_000_000
    assert luban.evaluate(file, 40, opponent="hard", target=DUEL).win_rate >= 0.8


def test_training_starts_with_the_recommended_options_and_never_meets_hard(tmp_path):
    quick = {"steps": 600, "num_envs": 10, "minibatch": 64, "episode_limit": 40, "eval_episodes": 2}
    result = luban.train(DUEL, out=tmp_path / "run", media=False, quiet=True, **quick)
    assert [evaluation.opponent for evaluation in result.evaluations] == ["pusher", "easy", "medium"]
