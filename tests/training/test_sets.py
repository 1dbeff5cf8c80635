"""Sets are found from declarations, read in any order and at any size, and pointed at."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import luban
from luban.adapters.targets import load_target
from luban.training.options import checked
from luban.training.plan import make_plan
from luban.training.policies.features import Normaliser
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import NUMPY
from luban.training.policies.networks.spread import first_spread
from luban.training.policies.policy import Policy

QUICK = {"entity_layers": (16,), "hidden": (16,), "optimiser": "adam", "learning_rate": 0.01, "rollout": 8}


@pytest.fixture
def spec(named):
    def spec(name, settings=None, **options):
        return make_plan(
            load_target(named(f"crowds:{name}"), settings), checked(options), True, None, None
        ).spec

    return spec


@pytest.fixture
def untrained(spec):
    def untrained(name, **options):
        made = spec(name, shared=False, **options)
        weights = network_for(made).init(np.random.default_rng(0), 1.0) | first_spread(made, 1.0)
        return Policy(made, weights, Normaliser(made).scales())

    return untrained


@pytest.fixture(scope="module")
def shop(train):
    return train("crowds:Shop", steps=40_000, **QUICK)


def offers(count, rows=1):
    numbers = np.random.default_rng(1).uniform(-1, 1, (rows, count, 3)).astype("f")
    numbers[..., 0] = 1
    return numbers


def outputs(policy, *parts):
    obs = np.concatenate([[0.3], *map(np.ravel, parts)]).astype("f")
    return policy.outputs(NUMPY, (obs[None],))[0][:, 0]


def best_margin(count):
    draws = np.random.default_rng(0).random((2, 20_000, count))
    return (draws[0] - draws[1]).max(1).mean()


@pytest.mark.parametrize(
    ("name", "sets", "pointing"),
    [
        *[(name, ["offers"], [0]) for name in ("Shop", "Passing", "Verbs", "Shares")],
        ("Moves", ["offers"], []),  # 6 is not the expression `size`
        ("Declared", ["offers"], [1]),
        ("Fleet", ["offers", "fuel"], [0, 1]),
        ("Pairs", ["offers", "fuel"], [0]),
        ("Rows", ["observation"], [0]),
        ("Loads", ["loads"], [0]),
        *[(name, [], []) for name in ("Window", "Profile", "Ranked", "Steps", "Board")],
    ],
)
def test_what_is_found(spec, name, sets, pointing):
    interface = spec(name).interface
    assert [entities.name for entities in interface.sets] == sets
    assert [pointer.head for pointer in interface.pointers] == pointing


def test_the_option_overrides_what_is_found(spec):
    assert not spec("Shop", sets="none").interface.sets
    assert spec("Window", sets="volumes").interface.sets[0].width == 2
    assert not spec("Rows", {"flat": True}).interface.sets
    assert spec("Rows", {"flat": True}, sets="6x2").interface.pointers


@pytest.mark.parametrize(
    ("name", "sets", "message"),
    [
        ("Shop", "ofers", "Did you mean 'offers'"),
        ("Misnamed", None, "Did you mean 'offers'"),
        ("Rows", "7x2", "14 numbers or more"),
        ("Window", "prices,volumes", "share numbers"),
    ],
)
def test_a_set_that_is_not_there_is_refused(spec, name, sets, message):
    with pytest.raises(luban.InputError, match=message):
        spec(name, sets=sets)


def test_scores_follow_their_entities(untrained):
    order, vans, [items] = np.array([3, 0, 5, 1, 4, 2]), np.array([2, 0, 1]), offers(6)
    policy = untrained("Shop")
    np.testing.assert_allclose(outputs(policy, items[order]), outputs(policy, items)[order], atol=1e-4)

    policy, fuel, place = untrained("Fleet"), np.array([0.1, 0.5, -0.7]), items[:3, 1:] / 2
    before = outputs(policy, items, fuel, place)[6:].reshape(6, 3)
    after = outputs(policy, items[order], fuel[vans], place[vans])[6:].reshape(6, 3)
    np.testing.assert_allclose(after, before[order][:, vans], atol=1e-4)
    assert len(np.unique(before.round(4))) == 18


def test_a_declared_run_of_choices_follows_the_first_entities(untrained):
    policy, [items] = untrained("Declared"), offers(6)
    before, after = (
        outputs(policy, items[order])[3:].reshape(3, 5) for order in (slice(6), [2, 0, 1, 5, 4, 3])
    )
    np.testing.assert_allclose(after, before[:, [0, 3, 1, 2, 4]], atol=1e-4)


def test_an_absent_entity_changes_no_other_score(untrained):
    policy, [items] = untrained("Shop"), offers(6)
    items[4, 0] = 0
    before = outputs(policy, items)
    items[4, 1:] += 0.5
    assert np.flatnonzero(np.abs(outputs(policy, items) - before) > 1e-5).tolist() == [4]


def test_a_policy_learns_at_one_size_and_runs_at_another(shop):
    for size in (6, 3, 20):
        result = luban.evaluate(shop, 1000, settings={"size": size, "compiled": size == 6})
        assert result.return_mean > best_margin(size) - 0.04
    items = offers(11, 200)
    chosen = luban.load(shop)(np.c_[np.zeros(200), items.reshape(200, -1)])
    assert (chosen == (items[..., 1] - items[..., 2]).argmax(1)).mean() > 0.8


def test_a_run_over_sets_resumes_and_starts_another_at_a_new_size(shop, train):
    more = train(
        "crowds:Shop",
        init=shop,
        settings={"size": 9, "compiled": False},
        steps=1,
        num_envs=4,
        eval_episodes=500,
    )
    assert more.evaluation.return_mean > best_margin(9) - 0.05
    assert luban.train(resume=more, steps=more.steps + 1, quiet=True).steps > more.steps


def test_an_ordinary_env_learns_over_its_rows_with_dqn(train):
    batch = {"num_envs": 8, "minibatch": 128, "replay_ratio": 16, "warmup": 500}
    run = train("crowds:Rows", algo="dqn", steps=6000, entity_layers=(16,), hidden=(16,), **batch)
    assert luban.evaluate(run, 500, settings={"size": 12}).return_mean > best_margin(12) - 0.05


@pytest.mark.parametrize("name", ["Passing", "Verbs", "Shares", "Declared", "Fleet", "Pairs"])
def test_resizing_gives_the_interface_of_the_env_at_that_size(untrained, spec, name):
    policy = untrained(name)
    other = spec(name, {"size": 9} | ({"vans": 2} if name in ("Fleet", "Pairs") else {})).interface
    policy.fit_to(other)
    assert policy.interface == other
    action = policy(np.zeros((4, other.observations[0].size)))
    assert len(action["shares"][0]) == 9 if name == "Shares" else len(action) == 4


def test_a_size_that_a_policy_cannot_take_is_refused(untrained):
    with pytest.raises(luban.InputError, match=r"with offers=6.*shape \(21,\)"):
        untrained("Shop")(np.zeros(21))
    with pytest.raises(luban.InputError, match="`resize` sets other numbers"):  # 7 and 3, or 6 and 4?
        untrained("Fleet")(np.zeros(31))
    with pytest.raises(luban.InputError, match="from 1 up"):
        untrained("Shop").resize(offers=0)
    with pytest.raises(luban.InputError, match="could then no longer be matched"):
        policy = untrained("Shop")
        [pointer] = policy.interface.pointers
        fixed = replace(
            pointer, layouts=(*pointer.layouts, (replace(pointer.layouts[0][0], each=6, sets=()),))
        )
        spec = replace(policy.spec, interface=replace(policy.interface, pointers=(fixed,)))
        Policy(spec, policy.weights, policy.scales).resize(offers=7)


@pytest.mark.parametrize("name", ["Passing", "Shares", "Declared", "Fleet", "Pairs", "Moves"])
def test_networks_over_sets_export(untrained, name, tmp_path):
    (policy := untrained(name)).save(tmp_path / "policy.safetensors")
    session = onnxruntime.InferenceSession(
        luban.export(tmp_path / "policy.safetensors", tmp_path / "p.onnx").path
    )
    [leaf] = policy.interface.observations
    obs = np.random.default_rng(0).uniform(-1, 1, (5, leaf.size)).clip(leaf.low, leaf.high).astype("f")
    action = policy(obs)
    expected = action["shares"] if name == "Shares" else action
    np.testing.assert_allclose(session.run(None, {"observation": obs})[0], expected, atol=1e-4)
