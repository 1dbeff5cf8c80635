"""Drives Tencent's Kaiwu SDK for a parent process: one JSON request a line in, one reply a line out.

This file is run by the user's own interpreter, so it must suit Python 3.6 and import nothing from Luban.
"""

import json
import os
import socket
import sys
import traceback
from typing import Any

CRYSTAL = 24  # the type of that entry in `organ_list`
# How long the core waits for an action. Its own 30 s would pass while a trainer learns or plays other games.
CORE_PATIENCE_MS = 24 * 3600 * 1000


def free_port(host: str) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


class Game:
    def __init__(self) -> None:
        self.sdk: Any = None
        self.running = False

    def open(self, server: str, address: str, listen: str, ports: Any, runtime_id: str) -> None:
        from hok.common.gamecore_client import GamecoreClient
        from hok.hok1v1 import HoK1v1
        from hok.hok1v1.env1v1 import interface_default_config
        from hok.hok1v1.hero_config import get_default_hero_config
        from hok.hok1v1.lib.interface import Interface

        processor = Interface()
        processor.Init(interface_default_config)
        launcher = GamecoreClient(
            server_addr=server,
            gamecore_req_timeout=CORE_PATIENCE_MS,
            default_hero_config=get_default_hero_config(),
        )
        ports = set(ports)
        while len(ports) < 2:
            ports.add(free_port(listen))
        addresses = [f"tcp://{listen}:{port}" for port in sorted(ports)]
        self.sdk = HoK1v1(runtime_id, launcher, processor, addresses, aiserver_ip=address)

    def reset(self, heroes: list, common_ai: list) -> dict:
        self.close()
        line_up = {"mode": "1v1", "heroes": [[{"hero_id": hero}] for hero in heroes]}
        outcome = self.sdk.reset(line_up, use_common_ai=common_ai)
        self.running = True
        return describe(*outcome)

    def step(self, actions: list) -> dict:
        return describe(*self.sdk.step(actions))

    def close(self) -> None:
        if self.running:
            self.running = False
            self.sdk.close_game()


def describe(observations: Any, rewards: Any, done: Any, states: Any) -> dict:
    seats: Any = []
    fallen = [False, False]
    for seat, state in enumerate(states):
        if state is None:  # the common AI's
            seats.append({})
            continue
        seats.append(
            {
                "observation": [float(number) for number in observations[seat]],
                "reward": float(rewards[seat][-1]),
                "legal": [int(flag) for flag in state["legal_action"]],
                "uses": [[int(flag) for flag in row] for _, row in sorted(state["sub_action_mask"].items())],
            }
        )
        if any(done):
            frame = state["req_pb"]
            camps = [hero.camp for hero in frame.hero_list if hero.runtime_id == state["player_id"]]
            for organ in frame.organ_list:
                if int(organ.type) == CRYSTAL and organ.hp <= 0:
                    fallen[seat if organ.camp == camps[0] else 1 - seat] = True
    return {"seats": seats, "done": bool(any(done)), "fallen": fallen}


def main() -> None:
    del sys.path[0]  # this folder, whose modules would hide the user's
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the SDK prints stays out of the replies
    game = Game()
    try:
        for line in sys.stdin:
            request = json.loads(line)
            try:
                reply = {"result": getattr(game, request.pop("call"))(**request)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            print(json.dumps(reply), file=replies, flush=True)
    finally:
        game.close()


if __name__ == "__main__":
    main()
