import numpy as np
from hypothesis import given

from jaxfeat import ops
from tests.oracles import routing as oracle
from tests.support.scenes import seeds


@given(seeds)
def test_paths_and_ties_are_those_of_a_heap(seed):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        successors = rng.integers(12, size=(12, 2), dtype=np.int32)
        cost, names = np.float32(rng.integers(3, size=12)), np.int32(rng.permutation(12) * 5)
        first, goals = np.arange(12) == rng.integers(12), rng.random(12) < 0.1
        valid = first | (rng.random(12) < 0.85)
        tree = ops.shortest_paths(
            names[successors], cost, valid, sources=first, goals=goals, names=names
        )
        rows, on_path = map(np.asarray, ops.trace_path(tree, tree.end))
        path, found = oracle.shortest_path(
            successors, cost, np.flatnonzero(valid), first.argmax(), np.flatnonzero(goals)
        )
        assert (rows[on_path].tolist(), tree.found) == (path, found)
        assert tree.cost[tree.end] == cost[path].sum()


def test_without_a_source_nothing_is_reached():
    every = np.ones(3, bool)
    tree = ops.shortest_paths(
        np.zeros((3, 1), np.int32), np.ones(3, np.float32), every, sources=~every, goals=every
    )
    assert not (tree.found or tree.reached.any() or ops.trace_path(tree, tree.end).valid.any())
