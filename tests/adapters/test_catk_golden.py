"""Real Waymo records against CAT-K's preprocessing and tokenizer."""

import functools

import jax
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat.adapters import export, vocabularies
from tests.support.checks import assert_close, assert_same_angle
from tests.support.womd_goldens import FILES, golden, read

CASES = [
    *FILES,
    *("plain", "double_solid_white", "eleven_steps", "empty_polyline", "never_valid_track"),
    *("no_map", "packed_and_sensors", "short_sdc", "short_timestamps", "type_other"),
    "undefined_lane",
]
METRES, THETA = 3e-3, 1e-2


@functools.cache
def vocabulary(data):
    return vocabularies.load(*(data / f"womd/inputs/vocab_{n}_smart.npz" for n in ("map", "agent")))


@functools.cache
def computed(data, case):
    scene = jf.pad(read(data, case), capacity=jf.Capacity(steps=199 if "eb4b" in case else 91))
    now, steps = int(scene.current_step), scene.agents.valid.shape[1]
    return scene, jf.catk_features(scene, history_steps=now, future_steps=steps - 1 - now)


@pytest.mark.parametrize("case", CASES)
def test_features(data, case):
    ours, theirs = export.flatten(export.catk(*computed(data, case))), golden(data, case, "catk")
    tolerances = {"traj_pos": METRES, "position": METRES, "velocity": 1e-4, "heading": 1e-4}
    for key in (key for key in theirs if not key.startswith("token_")):
        assert ours[key].dtype == theirs[key].dtype, key
        if key == "map_save/traj_theta":
            assert_same_angle(ours[key], theirs[key], THETA)
        elif key != "agent/shape":
            assert_close(ours[key], theirs[key], tolerances.get(key.split("/")[-1], 0), key)
    ids = jf.unpack_ids(read(data, case).agents.id).tolist()
    causal = golden(data, case, "corrected")["track/causal_shape"]
    assert_close(ours["agent/shape"], causal[[ids.index(n) for n in ours["agent/id"]]], 1e-4)


@pytest.mark.parametrize("case", CASES)
def test_map_tokens(data, case):
    (_, features), theirs = computed(data, case), golden(data, case, "catk")
    count = int(features.segments.exists.sum())
    expected, margin = theirs["token_map/token_idx_f64"][:count], theirs["token_map/margin"][:count]

    def differing(features):
        return np.asarray(jf.map_tokens(features, vocabulary(data)))[:count] != expected

    # Many tokens are nearly straight, and CAT-K tells them apart by its float32 rounding.
    assert not differing(features)[margin > 1e-3].any()

    def padded(values):
        return np.pad(
            values,
            [(0, len(features.segments.exists) - len(values))] + [(0, 0)] * (values.ndim - 1),
        )

    own = {name: padded(theirs[f"map_save/{name}"]) for name in ("traj_pos", "traj_theta")}
    assert not differing(features.replace(segments=features.segments.replace(**own)))[
        margin > 1e-6
    ].any()


@pytest.mark.parametrize("case", CASES)
def test_agent_tokens(data, case):
    (scene, features), theirs = computed(data, case), golden(data, case, "catk")
    count, valid = theirs["agent/num_nodes"], theirs["token_smart/valid_mask"]
    known = valid & (theirs["agent/type"] < 3)[:, None]  # CAT-K has no tokens for the others

    def tokens_of(features):
        return jax.tree.map(
            lambda v: np.asarray(v)[:count], jf.agent_tokens(features, vocabulary(data))
        )

    tokens, seen = tokens_of(features), theirs["token_input/gt_valid_raw"]
    assert_close(tokens.valid, valid)
    assert_close(tokens.logged_valid, seen)
    assert_close(
        jf.to_world(scene, tokens.logged[seen][:, :2]),
        theirs["token_input/gt_pos_raw"][seen],
        METRES,
    )
    assert_same_angle(tokens.logged[seen][:, 2], theirs["token_input/gt_head_raw"][seen], 1e-4)
    if case in FILES:  # the others are three agents of the first, and one flip runs down a track
        assert (tokens.index != theirs["token_smart/gt_idx_f64"])[known].mean() <= 0.01

    own = {
        name: np.array(getattr(features.agent, name))
        for name in ("position", "heading", "velocity")
    }
    for name, values in own.items():
        values[:count] = theirs[f"agent/{name}"]
    tokens = tokens_of(features.replace(agent=features.agent.replace(**own)))
    assert_close(tokens.index[known], theirs["token_smart/gt_idx_f64"][known])
    same = (
        np.logical_and.accumulate((tokens.index == theirs["token_smart/gt_idx"]) | ~valid, 1)
        & known
    )
    assert_close(tokens.pose[same][:, :2], theirs["token_smart/gt_pos"][same], 0.05)
