"""A made-up vocabulary: arcs of several curvatures, and steady motions."""

import numpy as np

import jaxfeat as jf

HALF_BOXES = np.array([2.4 + 1j, 0.5 + 0.5j, 1 + 0.5j])


def corners(half):
    return np.array([half, half.conjugate(), -half, -half.conjugate()])


def plane(points):
    return np.stack([points.real, points.imag], -1).astype(np.float32)


def random_vocabulary(map_tokens=160, agent_tokens=300):
    rng = np.random.default_rng(0)
    turn = rng.normal(0, 0.03, (map_tokens, 1)) * np.arange(10)
    arcs = np.pad(
        (rng.uniform(0.1, 0.5, (map_tokens, 1)) * np.exp(1j * turn)).cumsum(1), ((0, 0), (1, 0))
    )
    shape, steps = (3, agent_tokens, 1, 1), np.arange(6)[:, None]
    move = rng.uniform(-0.1, 1, shape) ** 3 * 3 + 1j * rng.normal(0, 0.05, shape)
    spin = np.exp(1j * rng.normal(0, 0.04, shape) * steps)
    boxes = move * steps + spin * corners(HALF_BOXES).T[:, None, None]
    return jf.Vocabulary(plane(arcs), plane(boxes))
