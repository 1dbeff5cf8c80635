"""A double of Tencent's `hok` 2.0 package, with the calls, shapes and quirks of its 1v1 and a toy game.

An attack takes one point from the enemy's crystal, and the common AI attacks at every second step. Each
call is appended to the file named by DOUBLE_JOURNAL, and DOUBLE_FAULT makes it misbehave.
"""

import json
import os
import sys
import time
from types import ModuleType, SimpleNamespace

assert sys.version_info < (3, 10), "the SDK's binary is built for CPython 3.6 to 3.9"

FAULT = os.environ.get("DOUBLE_FAULT")
LENGTH = int(os.environ.get("DOUBLE_LENGTH", 705))
SIZES = [12, 16, 16, 16, 16, 8]
MOVE, ATTACK = 2, 3
CRYSTAL_HP, LAST_FRAME = 6, 90
CAMPS = (2, 1)  # not in the order of the seats
USES = {button: [1, 0, 0, 0, 0, 0] for button in range(12)}
USES.update({2: [1, 1, 1, 0, 0, 0], 3: [1, 0, 0, 0, 0, 1], 5: [1, 0, 0, 1, 1, 1], 8: [1, 0, 0, 1, 1, 1]})
BUTTONS = [0, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0]
TARGETS = [[0, 1, 0, 0, 0, 0, 0, 1] if USES[button][5] else [1] + [0] * 7 for button in range(12)]
LEGAL = [BUTTONS] + [[0] + [1] * 15] * 4


def note(call, **details):
    with open(os.environ["DOUBLE_JOURNAL"], "a") as journal:
        journal.write(json.dumps({"call": call, "pid": os.getpid(), **details}) + "\n")


class Interface:
    config = None

    def Init(self, config):
        self.config = config


class GamecoreClient:
    def __init__(self, server_addr="127.0.0.1:23432", gamecore_req_timeout=30000, default_hero_config=None):
        assert default_hero_config
        assert gamecore_req_timeout >= 3_600_000, "a game must outlast a trainer's pauses"


class HoK1v1:
    def __init__(self, runtime_id, game_launcher, lib_processor, addrs, aiserver_ip="127.0.0.1"):
        assert "_" not in runtime_id and lib_processor.config == "config.dat" and len(set(addrs)) == 2
        note("init", addrs=addrs, runtime_id=runtime_id)
        self.open = False

    def obs_space(self):
        return [453]

    def reset(self, camp_hero_list=None, use_common_ai=None, eval=None):
        assert not self.open, "close_game() must follow every game"
        assert camp_hero_list["mode"] == "1v1" and not all(use_common_ai)
        note("reset", heroes=camp_hero_list["heroes"], common_ai=use_common_ai)
        print("the SDK chatters on standard output")
        self.open, self.by_ai, self.frame, self.hp = True, use_common_ai, 0, [CRYSTAL_HP] * 2
        return self.report([0, 0])

    def step(self, actions):
        assert self.open and not self.over
        if FAULT == "hang":
            time.sleep(600)
        if FAULT == "exit":
            print("licence expired", file=sys.stderr, flush=True)
            os._exit(3)
        assert FAULT != "raise", "step failed: 7"
        self.frame += 3
        hits = [self.frame % 6 == 0 if self.by_ai[i] else self.obey(actions[i]) for i in range(2)]
        self.hp = [self.hp[0] - hits[1], self.hp[1] - hits[0]]
        return self.report(hits)

    def obey(self, action):
        assert len(action) == 6 and all(0 <= action[i] < SIZES[i] for i in range(6))
        rows = [*LEGAL, TARGETS[action[0]]]
        note("action", action=action, masked=not all(rows[i][action[i]] for i in range(6)))
        return action[0] == ATTACK

    def close_game(self):
        note("close_game")
        self.open = False

    def report(self, hits):
        self.over = min(self.hp) <= 0 or self.frame >= LAST_FRAME
        organs = [SimpleNamespace(type=21, camp=CAMPS[i], hp=0) for i in range(2)]
        organs += [SimpleNamespace(type=24, camp=CAMPS[i], hp=self.hp[i]) for i in range(2)]
        heroes = [SimpleNamespace(runtime_id=40 + i, camp=CAMPS[i]) for i in range(2)]
        frame = SimpleNamespace(frame_no=self.frame, gameover=self.over, hero_list=heroes, organ_list=organs)
        outcome = [None, None], [0.0, 0.0], [False, False], [None, None]
        for i in (seat for seat in range(2) if not self.by_ai[seat]):
            observation = [self.hp[i] / CRYSTAL_HP, self.hp[1 - i] / CRYSTAL_HP] + [0.5] * (LENGTH - 2)
            reward = (9.0,) * 8 + (float(hits[i] - hits[1 - i]),)
            legal = [float(flag) for row in LEGAL + TARGETS for flag in row] + [1.0] * 12 * (FAULT == "wide")
            state = {"observation": observation, "legal_action": legal, "sub_action_mask": USES}
            state.update(reward=reward, done=self.over, frame_no=self.frame, player_id=40 + i, req_pb=frame)
            outcome[0][i], outcome[1][i] = observation, reward[:6] + reward[7:]
            outcome[2][i], outcome[3][i] = self.over, state
        return outcome


for name, members in {
    "common": {},
    "common.gamecore_client": {"GamecoreClient": GamecoreClient},
    "hok1v1": {"HoK1v1": HoK1v1},
    "hok1v1.env1v1": {"interface_default_config": "config.dat"},
    "hok1v1.hero_config": {"get_default_hero_config": lambda: {112: {"skill_id": 80115}}},
    "hok1v1.lib.interface": {"Interface": Interface},
}.items():
    sys.modules[f"hok.{name}"] = ModuleType(name)
    vars(sys.modules[f"hok.{name}"]).update(members)
