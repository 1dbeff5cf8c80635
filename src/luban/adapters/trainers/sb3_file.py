"""Reads the policy in a Stable-Baselines3 `.zip`. SB3's own `load` unpickles, so this rebuilds it instead."""

import ast
import io
import json
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import BadZipFile, ZipFile

from gymnasium import spaces

from luban.errors import InputError

# By the module that the file names: where that algorithm's MlpPolicy, CnnPolicy and MultiInputPolicy are.
POLICIES = {
    "stable_baselines3.common.policies": "stable_baselines3.ppo",
    "stable_baselines3.dqn.policies": "stable_baselines3.dqn",
    "stable_baselines3.sac.policies": "stable_baselines3.sac",
    "stable_baselines3.td3.policies": "stable_baselines3.td3",
    "sb3_contrib.common.maskable.policies": "sb3_contrib.ppo_mask",
    "sb3_contrib.common.recurrent.policies": "sb3_contrib.ppo_recurrent",
}
IGNORED = ("optimizer_class", "optimizer_kwargs", ":type:", ":serialized:")
IN_PYTHON = "If you trust it, load it with SB3 and pass the model to luban.evaluate"


def read_policy(path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> Any:
    import torch

    try:
        with ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        package = POLICIES[data["policy_class"]["__module__"]]
        options = {
            name: _plain(value) for name, value in data["policy_kwargs"].items() if name not in IGNORED
        }
    except (OSError, BadZipFile) as error:
        raise InputError(f"cannot read the model {path}: {error}") from None
    except Exception as error:  # torch refuses a pickle with an error of its own
        raise InputError(
            f"{path} is no SB3 model with one of its stock policies ({error!r:.100}). {IN_PYTHON}"
        ) from None
    kind = (
        "MultiInput"
        if isinstance(observation_space, spaces.Dict)
        else "Cnn"
        if any(".cnn." in key for key in weights)
        else "Mlp"
    )
    name = f"{kind}LstmPolicy" if "recurrent" in package else f"{kind}Policy"
    options |= {"use_sde": True} if data.get("use_sde") else {}
    try:
        policy = resolve_name(f"{package}:{name}")(observation_space, action_space, lambda _: 0.0, **options)
        policy.load_state_dict(weights)
    except (RuntimeError, TypeError, ValueError, AssertionError, AttributeError) as error:
        raise InputError(f"the model {path} does not fit this env's spaces: {error!s:.300}") from None
    return policy


def _plain(value: Any) -> Any:
    """Beside a pickle, SB3 writes each option as text."""
    import torch

    if not isinstance(value, str):
        return value
    if activation := re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", value):
        return getattr(torch.nn.modules.activation, activation[1])
    return ast.literal_eval(value)
