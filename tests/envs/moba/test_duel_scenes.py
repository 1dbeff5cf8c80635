"""The duel's rules on small scenes, with numbers worked by hand from the manual."""

import numpy as np
import pytest

import luban
from luban.envs.moba.battle import CAMP
from luban.envs.moba.duel import Duel
from luban.envs.moba.duel.actions import Button, Target
from luban.envs.moba.units import ARCHER, SOLDIER

BLUE, RED = 0, 1
DUMMY = SOLDIER._replace(damage=0, speed=0.0)
RED_HERO, RED_TOWER = CAMP, CAMP + 1


def order(button, target=0, move=(0, 0), skill=(0, 0)):
    return [button, move[0] + 8, move[1] + 8, skill[0] + 8, skill[1] + 8, target]


WAIT = order(Button.WAIT)
HIT_ENEMY, HIT_MINION, HIT_STRUCTURE = (
    order(Button.ATTACK, target) for target in (Target.ENEMY, Target.MINION_1, Target.STRUCTURE)
)


class Scene:
    """A duel with no waves. Heroes stand at the given x, and `minions` lists (camp, stats, x, z)."""

    def __init__(self, blue=-30.0, red=30.0, minions=()):
        class Staged(Duel):
            compiled = False

            def send_wave(self):
                if self.steps == 0:
                    for seat, x in enumerate((blue, red)):
                        self.hero(seat).x, self.hero(seat).z = x, 0.0
                    for minion in minions:
                        self.enlist(*minion)
                    self.rank_minions()

        self.games = luban.make_games(Staged)
        self.games.reset(seed=0)

    @property
    def now(self):
        return self.games.batch.view(0)

    def set(self, name, value):
        self.games.set(name, value)
        return self

    def play(self, blue=WAIT, red=WAIT, steps=1):
        for _ in range(steps):
            _, self.reward, self.terminated, _, self.info = self.games.step([[blue, red]])
        return self.now

    def legal(self, seat, button=None):
        flags = self.games.observe()[1]["action_mask"][0, seat]
        return set(np.flatnonzero(flags[:12] if button is None else flags[76:].reshape(12, 8)[button]))

    def sees(self, seat, name):
        return self.games.observe()[0][0, seat, self.games.feature_names.index(name)]


def test_an_attack_winds_up_flies_and_lands():
    scene = Scene(-2.0, 2.0)
    scene.play(HIT_ENEMY)
    assert scene.legal(BLUE) == {Button.WAIT}
    assert scene.play().hero(RED).incoming == 64
    assert scene.play(steps=2).hero(RED).hp == 1000  # 4 m at 1.5 m a step takes three steps
    assert (scene.play().hero(RED).hp, scene.now.hero(RED).incoming) == (936, 0)


def test_attacks_come_every_eight_steps_and_every_five_in_a_frenzy():
    for opening, attacks in [(WAIT, 3), (order(Button.FRENZY), 5)]:
        scene = Scene(-2.0, minions=[(RED, DUMMY._replace(hp=5000), 0.0, 0.0)]).set("heroes[0].exp", 180)
        scene.play()
        scene.play(opening)
        minion = scene.play(HIT_MINION, steps=24).minion(RED, 0)
        assert 5000 - minion.hp + minion.incoming == attacks * 70


def test_an_attack_order_walks_into_reach():
    assert Scene(-5.0, 5.0).play(HIT_ENEMY, steps=3).hero(BLUE).x == pytest.approx(-3.8)


def test_the_second_seat_moves_in_mirrored_directions():
    now = Scene(-5.0, 5.0).play(*[order(Button.MOVE, move=(3, 4))] * 2)
    assert [now.hero(BLUE).x, now.hero(BLUE).z] == pytest.approx([-4.76, 0.32])
    assert [now.hero(RED).x, now.hero(RED).z] == pytest.approx([4.76, -0.32])


def test_only_the_killing_blow_pays_gold_but_being_near_gives_experience():
    weak = (RED, DUMMY._replace(hp=10), 0.0, 0.0)
    killer = Scene(-2.0, minions=[weak])
    killer.play(HIT_MINION)
    bystander = Scene(-9.0, minions=[weak, (BLUE, SOLDIER, -1.0, 0.0)])
    absent = Scene(-13.0, minions=[weak, (BLUE, SOLDIER, -1.0, 0.0)])
    ends = [killer.play(steps=3), bystander.play(steps=4), absent.play(steps=4)]
    assert [(now.heroes[BLUE].gold - now.heroes[RED].gold, now.heroes[BLUE].exp) for now in ends] == [
        (24, 20),
        (0, 20),
        (0, 0),
    ]
    assert killer.reward[0].tolist() == pytest.approx(
        np.array([1, -1])
        * sum(
            amount * killer.games.settings[f"{term}_weight"]
            for term, amount in [("last_hit", 1), ("money", 24), ("exp", 20)]
        )
    )


def test_target_choices_are_the_four_nearest_minions_within_twelve_metres():
    scene = Scene(-10.0, minions=[(RED, DUMMY, x, 0.0) for x in (3.0, -5.0, 1.0, -7.0)])
    assert scene.legal(BLUE, Button.ATTACK) == {Target.MINION_1, Target.MINION_2, Target.MINION_3}
    now = scene.play(order(Button.ATTACK, Target.MINION_2))
    assert now.units[now.hero(BLUE).target].x == -5.0


def test_a_tower_prefers_minions_but_keeps_a_hero_it_has_chosen():
    assert Scene(8.0, minions=[(BLUE, DUMMY, 7.0, 0.0)]).play().tower(RED).target == 3
    late = Scene(8.0, minions=[(BLUE, SOLDIER, 6.0, 0.0)]).play(steps=8)
    assert late.tower(RED).target == 0 and late.tower(RED).reaches(late.minion(BLUE, 0))


def test_towers_and_minions_turn_on_a_hero_who_hurts_theirs():
    scene = Scene(8.0, 12.0, [(BLUE, DUMMY._replace(hp=5000), 9.0, 0.0), (RED, ARCHER, 12.0, 1.0)])
    now = scene.play(HIT_ENEMY)
    assert now.tower(RED).target == now.minion(RED, 0).target == 3
    now = scene.play(steps=5)
    assert now.tower(RED).target == now.minion(RED, 0).target == 0
    assert scene.play(steps=22).minion(RED, 0).target == 3


def test_tower_shots_in_a_row_hurt_more():
    scene = Scene(8.0)
    assert [scene.play(steps=10).tower(RED).blow for _ in range(4)] == [130, 175, 221, 266]


def test_a_tower_resists_a_hero_without_minions():
    for minions, damage in [([], 12), ([(BLUE, DUMMY, 8.0, 0.0)], 64)]:
        scene = Scene(9.0, minions=minions)
        scene.play(HIT_STRUCTURE)
        assert scene.play(steps=7).tower(RED).hp == 4000 - damage


def test_the_crystal_is_immune_until_the_tower_falls_and_then_decides_the_game():
    scene = Scene(28.0, -38.0, [(BLUE, SOLDIER._replace(hp=9000), 28.5, 0.0)]).set(f"units[{CAMP + 2}].hp", 1)
    assert Button.ATTACK not in scene.legal(BLUE)
    assert scene.play(order(Button.BOLT, Target.SELF, skill=(7, 0)), steps=6).crystal(RED).hp == 1
    scene.set(f"units[{RED_TOWER}].hp", 0).play()
    assert Target.STRUCTURE in scene.legal(BLUE, Button.ATTACK)
    scene.play(HIT_STRUCTURE, steps=8)
    assert scene.terminated[0] and scene.info["outcome"][0].tolist() == [1, -1]


def test_crystals_that_fall_together_make_a_draw():
    scene = Scene().set("units[2].hp", 0).set(f"units[{CAMP + 2}].hp", 0)
    scene.play()
    assert scene.terminated[0] and scene.info["outcome"][0].tolist() == [0, 0]


def test_a_bolt_pierces_minions_once_and_slows_the_hero():
    scene = Scene(-4.0, 4.0, [(RED, DUMMY, 0.0, 0.5), (RED, DUMMY, 0.0, 1.5)])
    scene.play(order(Button.BOLT, Target.ENEMY))
    now = scene.play(steps=5)
    assert [now.minion(RED, rank).hp for rank in range(2)] == [300 - 67, 300]
    assert now.hero(RED).hp == 1000 - 134 + 1 and now.hero(RED).speed == pytest.approx(0.26)
    assert Button.BOLT not in scene.legal(BLUE) and now.heroes[BLUE].mana == 300 - 45 + 2


def test_a_bolt_can_be_dodged_and_a_dodge_can_be_led():
    sidestep = order(Button.MOVE, move=(0, -7))
    for lead, hit in [(0, False), (6, True)]:
        scene = Scene(-4.0, 4.0)
        scene.play(order(Button.BOLT, Target.ENEMY, skill=(0, lead)), sidestep)
        assert (scene.play(WAIT, sidestep, steps=8).hero(RED).hp < 1000) == hit


def test_a_barrage_needs_level_four_and_stuns_after_its_fuse():
    scene = Scene(-4.0, 4.0)
    assert Button.BARRAGE not in scene.legal(BLUE)
    scene.set("heroes[0].exp", 540).play()
    scene.play(order(Button.BARRAGE, Target.ENEMY))
    assert scene.play(steps=6).hero(RED).hp == 1000
    assert scene.play().hero(RED).hp == 1000 - 242
    assert scene.legal(RED) == {Button.WAIT, Button.HEAL}


def test_flash_and_heal():
    scene = Scene(-10.0).set("units[0].hp", 500)
    assert scene.play(order(Button.FLASH, Target.SELF, skill=(-2, 0))).hero(BLUE).x == -14.5
    assert scene.play(order(Button.HEAL)).hero(BLUE).hp == 701
    assert not {Button.FLASH, Button.HEAL} & scene.legal(BLUE)


def test_a_recall_takes_four_seconds_and_is_broken_by_moving_or_damage():
    for blue, red, x in [(WAIT, WAIT, -38.0), (order(Button.MOVE), WAIT, -2.0), (WAIT, HIT_ENEMY, -2.0)]:
        scene = Scene(-2.0, 2.0)
        scene.play(order(Button.RECALL))
        scene.play(blue, red)
        assert scene.play(steps=37).hero(BLUE).x == -2.0
        assert scene.play().hero(BLUE).x == x


def test_the_fountain_heals_its_own_hero_and_bars_the_other():
    scene = Scene(-38.0, -33.0).set("units[0].hp", 100)
    now = scene.play(WAIT, order(Button.MOVE, move=(7, 0)), steps=4)
    assert (now.hero(BLUE).hp, now.hero(RED).x) == (200, -33.5)


def test_a_kill_pays_and_the_fallen_hero_returns():
    scene = Scene(-2.0, 2.0).set(f"units[{RED_HERO}].hp", 10)
    scene.play(HIT_ENEMY)
    now = scene.play(steps=4)
    assert (list(now.kills), list(now.deaths), now.heroes[BLUE].exp) == ([1, 0], [0, 1], 80)
    paid = scene.games.reward_terms()
    assert paid["dead"][0].tolist() == [1.0, -1.0] and paid["kill"][0].tolist() == [-0.6, 0.6]
    assert scene.legal(RED) == {Button.WAIT} and Button.ATTACK not in scene.legal(BLUE)
    assert not scene.play(steps=58).hero(RED).alive
    now = scene.play()
    assert (now.hero(RED).hp, now.hero(RED).x) == (1000, 38.0) and not scene.games.reward_terms()[
        "hp_point"
    ].any()


def test_heroes_can_kill_each_other_at_once():
    scene = Scene(-2.0, 2.0).set("units[0].hp", 10).set(f"units[{RED_HERO}].hp", 10)
    assert list(scene.play(HIT_ENEMY, HIT_ENEMY, steps=5).kills) == [1, 1]


def test_levels_and_items_make_a_hero_stronger():
    body = Scene().set("heroes[0].exp", 360).set("heroes[0].gold", 600).play().hero(BLUE)
    assert (body.max_hp, body.hp, body.damage) == (1000 + 2 * 50 + 3 * 20, 1160, 64 + 2 * 6 + 3 * 14)


def test_a_masked_action_is_a_counted_no_op_and_one_out_of_range_is_refused():
    scene = Scene()
    now = scene.play(order(Button.BARRAGE, Target.SELF), [Button.MOVE, 0, 15, 0, 0, 0])
    assert now.heroes[BLUE].mana == 300 and (now.hero(RED).x, now.hero(RED).z) == (30.0, 0.0)
    with pytest.raises(luban.InputError):
        scene.play([12, 0, 0, 0, 0, 0])
    scene.set("units[2].hp", 0).play()
    assert scene.info["illegal_actions"][0].tolist() == [1, 1]


def test_each_seat_sees_the_lane_from_its_own_end():
    scene = Scene(-10.0, 4.0, [(RED, ARCHER._replace(hp=60), -4.0, 0.0)])
    assert [scene.sees(seat, "own.hero.x") * 40 for seat in (BLUE, RED)] == pytest.approx([-10, -4])
    assert scene.sees(BLUE, "enemy.minions[0].dx") * 16 == pytest.approx(6)
    assert scene.sees(RED, "own.minions[0].dx") * 16 == pytest.approx(8)
    assert [scene.sees(BLUE, f"enemy.minions[0].{name}") for name in ("killable", "in_reach", "ranged")] == [
        1
    ] * 3
    assert scene.sees(BLUE, "enemy.minions[1].present") == scene.sees(BLUE, "own.minions[0].present") == 0


def test_hard_dodges_a_bolt_leaves_a_tower_and_recalls():
    def run(scene, steps, red=WAIT):
        for _ in range(steps):
            scene.play(scene.games.suggest("hard")[0, BLUE], red)
        return scene.now

    shot_at = Scene(-5.0, 5.0)
    shot_at.play(WAIT, order(Button.BOLT, Target.ENEMY))
    assert run(shot_at, 9).hero(BLUE).hp == 1000
    assert run(Scene(9.0), 10).hero(BLUE).x < 6.5
    assert run(Scene(0.0).set("units[0].hp", 200), 41).at_fountain(BLUE)
