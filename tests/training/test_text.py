"""An observation with a text entry and a grid of tiles is taken whole."""

import json

import numpy as np
import onnxruntime
import pytest

import luban
from luban.spaces.leaves import Leaf
from luban.training.policies import features

QUICK = {
    "steps": 3000,
    "hidden": (16,),
    "learning_rate": 0.01,
    "rollout": 16,
    "num_envs": 16,
    "minibatch": 64,
}
IMAGE = np.full((3, 3, 3), 5, np.uint8)


def test_a_text_with_few_values_becomes_a_choice(train, tmp_path):
    run = train("tiny:Orders", **QUICK)
    image, mission = sorted(run.policy.interface.observations, key=str)
    assert (image.kinds, features.width(mission), run.evaluation.return_mean) == (6, 3, 1)
    texts = [f"fetch the {colour} key from room 0" for colour in ("red", "green", "blue")]
    policy = luban.load(run)
    assert policy({"mission": texts, "image": np.stack([IMAGE] * 3)}).tolist() == [0, 1, 2]
    assert policy({"mission": "never seen", "image": IMAGE}) in range(3)
    with pytest.raises(luban.InputError, match="mission: text"):
        policy({"mission": 5, "image": IMAGE})
    assert luban.train(resume=run, steps=run.steps + 1, quiet=True).evaluation.return_mean == 1
    assert train("tiny:Orders", init=run, steps=1).evaluation.return_mean == 1

    model = onnxruntime.InferenceSession(luban.export(run, tmp_path / "orders.onnx").path)
    known = json.loads(model.get_modelmeta().custom_metadata_map["texts"])["observation.mission"]
    feed = {
        "observation.image": np.stack([IMAGE] * 3),
        "observation.mission": np.array([*map(known.index, texts)]),
    }
    assert model.run(None, feed)[0].tolist() == [0, 1, 2]


def test_a_text_with_many_values_is_read_word_by_word(train, tmp_path):
    run = train("tiny:Orders", settings={"rooms": 40}, **QUICK)
    assert run.policy({"mission": "Fetch the blue key from room 999.", "image": IMAGE}) == 2
    assert run.evaluation.return_mean == 1
    with pytest.raises(luban.InputError, match="word by word"):
        luban.export(run, tmp_path / "orders.onnx")


def test_tiles_beyond_those_that_were_seen_stay_apart():
    leaf = Leaf((), (3, 3), "uint8", False, (0.0,), (255.0,), kinds=4)
    cells = features.image(np, leaf, np.arange(9, dtype="u1").reshape(1, 3, 3)).reshape(9, -1)
    assert len(np.unique(cells, axis=0)) == 9 and cells.shape[1] * 9 == features.width(leaf)
