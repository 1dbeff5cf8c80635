"""The rungs below the duel: their rules, and that each rewards the skill that it is named for."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import luban

RUNGS = ["AimLead", "AimFlash", "AimAmmo", "LastHit", "Kite", "Tower"]


def episodes(name, bot, count=1000, **settings):
    env = luban.make_vec(f"luban/{name}-v0", count, autoreset_mode="Disabled", **settings)
    env.reset(seed=0)
    ended = [False]
    while not all(ended):
        _, _, terminated, truncated, info = env.step(env.suggest(bot))
        ended = terminated | truncated
    return info | {"return": sum(info["reward_terms"][term] for term in env.reward_terms())}


def staged(name, fields, **settings):
    env = luban.make_vec(f"luban/{name}-v0", 1, autoreset_mode="Disabled", compiled=False, **settings)
    env.reset(seed=0)
    for field, value in fields.items():
        env.set(field, value)
    return env


def rewards(env, actions):
    return [float(env.step([action])[1][0]) for action in actions]


@pytest.mark.parametrize("name", RUNGS)
def test_is_a_sound_gymnasium_env_with_a_picture_and_controls(name):
    env = gym.make(f"luban:luban/{name}-v0", render_mode="rgb_array", compiled=False).unwrapped
    check_env(env, skip_render_check=True)
    assert gym.spec(f"luban/{name}-v0").max_episode_steps == env.rules.max_steps
    env.reset(seed=0)
    first = env.render()
    for _ in range(10):
        action = env.batch.view(0).controls(luban.Keys(held={"left click", "d"}, mouse=(3.0, 4.0)))
        assert env.action_space.contains(np.array(action))
        env.step(action)
    assert (env.render() != first).any()


@pytest.mark.parametrize(
    ("name", "naive", "margin"),
    [("AimLead", "direct", 12), ("AimFlash", "direct", 6), ("AimAmmo", "eager", 0.3)],
)
def test_the_expert_aims_better_than_the_naive_bot(name, naive, margin):
    expert, other, random = (episodes(name, bot)["return"].mean() for bot in ("expert", naive, "random"))
    assert expert > other + margin and other > random


@pytest.mark.parametrize(
    ("name", "naive", "share"), [("LastHit", "eager", 0.45), ("Kite", "stander", 0), ("Tower", "diver", 0)]
)
def test_the_expert_succeeds_where_the_naive_bot_fails(name, naive, share):
    assert episodes(name, "expert")["is_success"].mean() >= 0.97
    assert episodes(name, naive)["is_success"].mean() <= share


def test_a_bolt_must_lead_a_crossing_target():
    crossing = {"target.x": 8.0, "target.z": 0.5, "target.vx": 0.0, "target.vz": 1.1}
    assert rewards(staged("AimLead", crossing), [0] * 6) == [0, 0, 0, 0, 0, -0.1]
    assert rewards(staged("AimLead", crossing), [1, 9, 9, 9]) == [
        0,
        0,
        0,
        1,
    ]  # it cannot fire again meanwhile


def test_a_still_target_needs_no_lead():
    info = episodes("AimLead", "direct", speed=0.0)
    assert info["hits"].sum() > 0.7 * info["shots"].sum()


def test_hiding_the_velocity_changes_only_what_is_seen():
    shown, hidden = (staged("AimLead", {}, hide_velocity=hide) for hide in (False, True))
    (seen, *_), (unseen, *_) = shown.step([3]), hidden.step([3])
    assert math.hypot(*seen[0, 2:4]) * 1.5 == pytest.approx(1.1) and not unseen[0, 2:4].any()
    assert (np.delete(seen, [2, 3]) == np.delete(unseen, [2, 3])).all()


@pytest.mark.parametrize("chance", [0.0, 0.1, 0.5])
def test_the_target_blinks_as_often_as_set(chance):
    assert episodes("AimFlash", "expert", blink_chance=chance)["blinks"].mean() == pytest.approx(
        60 * chance, rel=0.05
    )


def test_ammunition_runs_out_and_the_gun_cools_down():
    env = staged("AimAmmo", {}, magazine=2)
    assert env.step([16])[4]["action_mask"].all() and env.get("ammo") == 2
    masks = [env.step([0])[4]["action_mask"][0] for _ in range(8)]
    assert [int(mask.sum()) for mask in masks] == [1] * 7 + [17] and env.get("ammo") == 1
    assert any(env.step([0])[2][0] for _ in range(6)) and env.get("shots") == 2


def test_only_the_killing_blow_pays():
    quiet = {f"units[{slot}].cooldown": 10 for slot in (3, 4, 5)} | {
        "units[0].x": -4.0,
        "units[0].damage": 50,
    }
    assert rewards(staged("LastHit", quiet | {"units[18].hp": 50}), [1, 0, 0, 0, 0]) == [0, 0, 0, 0, 1]
    early = staged("LastHit", quiet | {"units[18].hp": 51})
    assert not any(rewards(early, [1] + [0] * 14)) and not early.get("units[18].alive")


def test_an_attack_holds_the_kiter_still_and_standing_gets_it_hit():
    places = {
        "units[0].x": 0.0,
        "units[0].z": 0.0,
        "units[0].hp": 200,
        "units[15].x": -3.0,
        "units[15].z": 0.0,
    }
    env = staged("Kite", places | {"sprint_timer": 30})
    rewards(env, [[0, 1], [0, 0]])
    assert env.get("units[0].x") == 0
    rewards(env, [[0, 0]])
    assert env.get("units[0].x") == 0.4
    assert sum(rewards(env, [[8, 0]] * 9)) == pytest.approx(64 / 760 - 110 / 320)


def test_the_tower_shoots_only_within_its_range():
    for x, hurt in [(-8.4, 130), (-8.6, 0)]:
        env = staged("Tower", {"units[0].x": x, "units[0].speed": 0.0, "next_wave": 100})
        assert sum(rewards(env, [0] * 9)) == pytest.approx(-hurt / 450)
