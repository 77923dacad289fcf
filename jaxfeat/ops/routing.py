"""Shortest paths in a graph whose costs lie on its nodes, as a lane's length does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .indexing import Selection, arange, masked
from .tracing import Array, compiled


class PathTree(NamedTuple):
    """The cheapest way to each node that a search reached. Zero for the others."""

    reached: Bool[jax.Array, " nodes"]
    cost: Float[jax.Array, " nodes"]
    parent: Int[jax.Array, " nodes"]
    depth: Int[jax.Array, " nodes"]
    """The number of nodes on the path, both ends included."""
    end: Int[jax.Array, ""]
    """The goal that was reached; otherwise the cheapest of the deepest nodes."""
    found: Bool[jax.Array, ""]


@compiled()
def shortest_paths(
    successors: Int[Array, "nodes fan"],
    cost: Float[Array, " nodes"],
    valid: Bool[Array, " nodes"],
    *,
    sources: Bool[Array, " nodes"],
    goals: Bool[Array, " nodes"],
    names: Int[Array, " nodes"] | None = None,
) -> PathTree:
    """Dijkstra's search over the valid nodes, until it takes a goal or runs out of nodes.

    Entering a node, a source included, adds its `cost`, which must not be negative. `successors`
    holds rows, or `names` if those are given; fill spare slots with the node's own. Among equal
    costs the node queued first is taken. No gradient flows through.

    >>> fork, every = jnp.array([[1, 2], [3, 3], [3, 3], [3, 3]]), jnp.ones(4, bool)
    >>> node, cost = jnp.arange(4), jnp.array([1.0, 5, 2, 1])
    >>> tree = shortest_paths(fork, cost, every, sources=node == 0, goals=node == 3)
    >>> trace_path(tree, tree.end).rows.tolist(), float(tree.cost[3])
    ([0, 2, 3, 0], 4.0)
    """
    node, fan = arange(len(valid)), successors.shape[1]
    names = node if names is None else names
    cost, never = masked(jax.lax.stop_gradient(cost), valid), 2**31 - 1

    def take_cheapest(state: tuple[PathTree, Array, Array]) -> tuple[PathTree, Array, Array]:
        # `queued` is a node's place in the queue while it waits, and `never` before and after.
        tree, queued, count = state
        waiting = jnp.where(queued < never, tree.cost, jnp.inf)
        cheapest = waiting.min()
        taken = jnp.argmin(jnp.where(waiting == cheapest, queued, never)).astype(jnp.int32)
        any_left, depth = cheapest < jnp.inf, tree.depth[taken]

        # All ways into a node add the same, so the first to arrive is the cheapest.
        slot = jnp.full(len(node), fan, jnp.int32)
        for number, name in reversed(list(enumerate(jnp.asarray(successors)[taken]))):
            slot = jnp.where(names == name, number, slot)
        new = (slot < fan) & valid & (tree.depth == 0) & any_left
        found = any_left & jnp.asarray(goals)[taken]
        deeper = any_left & ((depth > tree.depth[tree.end]) | (count == 1))
        tree = tree._replace(
            cost=jnp.where(new, cheapest + cost, tree.cost),
            parent=jnp.where(new, taken, tree.parent),
            depth=jnp.where(new, depth + 1, tree.depth),
            end=jnp.where(found | deeper, taken, tree.end),
            found=found,
        )
        queued = jnp.where(new, count * fan + slot, jnp.where(node == taken, never, queued))
        return tree, queued, jnp.where(any_left & ~found, count + 1, 0)

    first = jnp.logical_and(sources, valid)
    tree = PathTree(
        first, masked(cost, first), node * 0, first.astype(jnp.int32), jnp.int32(0), jnp.bool(False)
    )
    if len(node) == 0:
        return tree
    start: tuple[PathTree, Array, Array] = tree, jnp.where(first, 0, never), jnp.int32(1)
    tree = jax.lax.while_loop(lambda state: state[2] > 0, take_cheapest, start)[0]
    return tree._replace(reached=tree.depth > 0)


@compiled()
def trace_path(tree: PathTree, end: Int[Array, ""]) -> Selection:
    """The nodes from a source to `end`, in order. There are none if `end` was not reached."""
    slot = arange(len(tree.depth))
    if len(slot) == 0:
        return Selection(slot, tree.reached)
    steps_back = tree.depth[end] - 1 - slot

    def leap(bit: Array | int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rows, ancestor = state
        leaps = (steps_back >> jnp.asarray(bit, jnp.int32)) & 1 == 1
        return jnp.where(leaps, ancestor[rows], rows), ancestor[ancestor]

    start = jnp.full_like(slot, end), tree.parent
    rows = jax.lax.fori_loop(0, (len(slot) - 1).bit_length(), leap, start)[0]
    return Selection(masked(rows, steps_back >= 0), steps_back >= 0)
