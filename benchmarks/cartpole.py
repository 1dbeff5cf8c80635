"""CartPole in Luban beside scalar C, Gymnasium, gymnax and EnvPool, all in one process on one thread.

    python benchmarks/cartpole.py

It installs Luban and its peers in `.venv-peers/`, and runs there. Actions are random and drawn beforehand.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / ".venv-peers"
SIZES = (1, 64, 4096, 65536)


def contenders(size):
    import envpool
    import gymnasium as gym
    import gymnax
    import jax
    import numpy as np
    from timing import c_library, c_stepping, stepping

    import luban

    actions = list(np.random.default_rng(0).integers(2, size=(min(max(2**20 // size, 61), 1021), size)))
    calls = {}
    batches = {
        name: gym.make_vec(id, size, vectorization_mode="vector_entry_point")
        for name, id in (("Luban", "luban:luban/CartPole-v0"), ("Gymnasium", "CartPole-v1"))
    }
    for name, envs in {**batches, "unmodified": luban.make_vec("CartPole-v1", size, compiled=True)}.items():
        envs.reset(seed=0)
        calls[name] = stepping(envs.step, actions)

    carts = np.zeros((size, 6), np.uint32)
    carts[:, 5] = np.arange(size)
    outputs = np.zeros((size, 4), "f4"), np.zeros(size, "f4"), np.zeros(size, "u1"), np.zeros(size, "u1")
    calls["scalar C"] = c_stepping(c_library("cartpole_baseline.c"), carts, actions, outputs)

    env, parameters = gymnax.make("CartPole-v1")

    @jax.jit
    def advance(key, state, action):
        key, *_ = keys = jax.random.split(key, 2)
        step = jax.vmap(env.step, in_axes=(0, 0, 0, None))
        observation, state, *rest = step(jax.random.split(keys[1], size), state, action, parameters)
        return key, state, (observation, *rest[:-1])

    keys = jax.random.split(jax.random.key(0), size)
    carried = [jax.random.key(1), jax.vmap(env.reset, in_axes=(0, None))(keys, parameters)[1]]

    def step_gymnax(action):
        *carried[:], results = advance(*carried, action)
        results[0].block_until_ready()

    calls["gymnax"] = stepping(step_gymnax, [jax.numpy.asarray(each) for each in actions])

    pool = envpool.make("CartPole-v1", env_type="gymnasium", num_envs=size, num_threads=1)
    pool.reset()
    calls["EnvPool"] = stepping(pool.step, [each.astype(np.int32) for each in actions])
    return calls


def single(id):
    import gymnasium as gym
    import numpy as np
    from timing import stepping

    env = gym.make(id)
    env.reset(seed=0)

    def step(action):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    return stepping(step, np.random.default_rng(0).integers(2, size=1021).tolist())


def batched_rows():
    from timing import millions, seconds_per_call

    for size in SIZES:
        rates = {name: size / seconds for name, seconds in seconds_per_call(contenders(size)).items()}
        ours, c, peers = (
            rates["Luban"],
            rates["scalar C"],
            [rates[n] for n in ("Gymnasium", "gymnax", "EnvPool")],
        )
        ratios = f"{ours / c:.2f}", f"{ours / max(peers):.1f}", f"{rates['unmodified'] / max(peers):.1f}"
        yield f"{size:,}", *map(millions, (ours, rates["unmodified"], c, *peers)), *ratios


def main():
    from timing import print_machine, print_table, seconds_per_call

    print_machine()
    header = [
        "Copies",
        "Luban",
        "Unmodified",
        "Scalar C",
        "Gymnasium",
        "gymnax",
        "EnvPool",
        "Luban / C",
        "Luban / best peer",
        "Unmodified / best peer",
    ]
    print_table(header, batched_rows())
    ours, theirs = seconds_per_call({id: single(id) for id in ("luban/CartPole-v0", "CartPole-v1")}).values()
    row = [
        "`gymnasium.make`, resets included",
        f"{ours * 1e6:.2f} µs",
        f"{theirs * 1e6:.2f} µs",
        f"{theirs / ours:.1f}",
    ]
    print_table(["One env", "Luban", "CartPole-v1", "Ratio"], [row])


if __name__ == "__main__":
    python = PEERS / "bin" / "python"
    if Path(sys.prefix) == PEERS:
        main()
    else:
        if not (PEERS / "ready").exists():
            venv.create(PEERS, with_pip=True)
            subprocess.run(
                [python, "-m", "pip", "install", "-q", "-e", ROOT, "envpool", "gymnax"], check=True
            )
            (PEERS / "ready").touch()
        if "--install" not in sys.argv:
            one_thread = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
            sys.exit(
                subprocess.run([python, __file__], env={**os.environ, "XLA_FLAGS": one_thread}).returncode
            )
