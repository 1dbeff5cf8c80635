"""Each env's rules on small scenes with hand-worked numbers."""

import math

import numpy as np
import pytest

import luban


def scene(name, fields=None, **settings):
    env = luban.make(f"luban/{name}-v0", compiled=False, **settings)
    env.reset(seed=0, options=fields)
    return env


def test_irrigation_at_midnight_loses_nothing_to_the_sun():
    env = scene("Irrigation", {"moisture": 55, "temperature": 30, "humidity": 20, "daytime": -1})
    reward = env.step([-0.35])[1]  # 6.5 minutes, against a drying of 0.5 + 6
    assert env.get("moisture") == pytest.approx(55)
    assert reward == pytest.approx(1 - 0.02 * 6.5)


def test_watering_in_frost_costs():
    env = scene("Irrigation", {"temperature": -5})
    env.step([0.0])
    assert env.reward_terms()["frost"] == pytest.approx(-1)


def test_a_glint_is_clipped_unless_the_readings_are_raw():
    scaled, raw = (scene("Irrigation", raw=raw, glint_chance=1.0).step([0.0])[0] for raw in (False, True))
    assert scaled[1] == 1 and raw[1] > 10_000
    assert scaled[[0, 2, 3]] == pytest.approx((raw[[0, 2, 3]] - [50, 15, 50]) / [50, 35, 50], abs=1e-6)


def test_the_arms_actions_become_volts():
    smooth, stepped = scene("Arm"), scene("Arm", discrete=True)
    smooth.step([-1.0, 0.0, 1.0])
    stepped.step(0 + 3 * 1 + 9 * 2)
    assert (smooth.action_space.shape, stepped.action_space.n) == ((3,), 27)
    for env in (smooth, stepped):
        assert env.get("joints.volts").tolist() == [0, 5, 10]
        assert env.get("joints.speed").tolist() == pytest.approx([-0.75, 0, 0.75])


def test_the_arm_measures_the_straight_distance_to_its_target():
    env = scene(
        "Arm", {"joints.angle": [0, math.pi / 2, -math.pi / 2], "bearing": 1.0, "reach": 0.6, "height": 0.1}
    )
    env.step([0.0, 0.0, 0.0])
    distance = math.dist((0.4, 0, 0.5), (0.6 * math.cos(1), 0.6 * math.sin(1), 0.1))
    assert np.linalg.norm(env.get("offset")) == pytest.approx(distance)


@pytest.mark.parametrize(
    ("pay", "bonus"), [("SPARSE", 0), ("MILESTONES", 1), ("POTENTIAL", 0), ("FARMABLE", 5)]
)
def test_what_five_approaches_to_the_door_earn(pay, bonus):
    env = scene("Door", {"aside": 0.0, "away": 1.1}, pay=pay, discount=1.0)
    total = sum(env.step([0.0, ahead, 0.0])[1] for ahead in [1.0, -1.0] * 5)
    assert total == pytest.approx(bonus - 10 * 0.02)


def test_the_door_opens_only_once_the_handle_is_turned():
    env = scene("Door", {"aside": 0.0, "away": 0.0})
    assert not any(env.step([0.0, 1.0, 0.0])[2] for _ in range(30))
    assert env.get("swing") == 0
    assert any(env.step([0.0, 1.0, 1.0])[2] for _ in range(14))


@pytest.mark.parametrize(
    ("walls", "cost", "ends"), [("BLOCK", 0.2, False), ("PENALISE", 5.2, False), ("KILL", 5.2, True)]
)
def test_walking_into_a_wall(walls, cost, ends):
    env = scene("Room", {"x": 2.6, "y": 1.0, "to_doorway": [3.0, 3.0]}, walls=walls, shaping_weight=0.0)
    _, reward, terminated, _, _ = env.step(1)
    assert (env.get("x"), reward, terminated) == (2.6, pytest.approx(-cost - 0.02), ends)


def test_a_drone_without_thrust_takes_the_winds_speed():
    env = scene("Drone", wind_x=1.0, wind_y=0.0, mass=2.0, obstacles=0)
    for _ in range(10):
        env.step([0.0, 0.0])
    assert env.get("speed_x") == pytest.approx(1 - 0.95**10)


def test_the_cone_that_faces_an_obstacle_reads_its_gap_and_closing_speed():
    fields = {"x": 0.0, "y": 0.0, "traffic[0].x": 0.0, "traffic[0].y": 2.1, "traffic[0].speed": -1.0}
    env = scene("Drone", fields, wind_x=0.0, wind_y=0.0, obstacles=1)
    env.step([0.0, 0.0])
    assert env.get("ranges").tolist() == pytest.approx([3, 3, 1.3, 3, 3, 3, 3, 3])
    assert env.get("closing")[2] == pytest.approx(1)
    ends = next(step for step in (env.step([0.0, 0.0]) for _ in range(15)) if step[2])
    assert not ends[4]["is_success"]


def test_a_full_buffer_blocks_the_press():
    job = {"queue[0].changeover": 4, "queue[0].press": 2, "queue[0].oven": 3, "queue[0].due_in": 15}
    env = scene("Factory", job | {"baked_in": [9.0, 14.0, 20.0]}, breakdown_chance=0.0)
    reward = env.step(0)[1]
    assert env.get("minutes") == 9
    assert env.get("baked_in").tolist() == [5, 11, 14]
    assert reward == pytest.approx(-0.02 * (23 - 15))


def test_the_factory_charges_each_jobs_lateness_exactly_once():
    env, rng = scene("Factory"), np.random.default_rng(0)
    charged, owed = 0.0, []
    for _ in range(30):
        waiting, due, now = env.get("queue.waiting"), env.get("queue.due_in"), env.get("minutes")
        assert waiting.tolist() == sorted(waiting, reverse=True) and (np.diff(due[waiting]) >= 0).all()
        slot = rng.integers(waiting.sum())
        _, reward, terminated, _, _ = env.step(slot)
        charged += reward
        owed.append(max(env.get("minutes") + env.get("baked_in")[-1] - (now + due[slot]), 0))
    assert terminated and charged == pytest.approx(-0.02 * sum(owed)) and charged < 0


def test_an_empty_slot_is_masked_or_wastes_a_minute():
    assert scene("Factory").reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 1, 0, 0, 0]
    env = scene("Factory", masks=False)
    env.step(5)
    assert env.get("minutes") == 1
