"""The array type that kernels accept, and the decorator that compiles them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

# Scenes hold NumPy arrays on the host and JAX arrays on a device; kernels take either.
Array = jax.Array | np.ndarray
Scalar = float | int | np.floating | np.integer | Array

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(*static: str) -> Callable[[_Function], _Function]:
    """`jax.jit` with the named keyword arguments static, keeping the function's signature.

    A bare call in a notebook then compiles one program rather than one per primitive. Inside a
    caller's `jit` the function is inlined.
    """

    def decorate(function: _Function) -> _Function:
        assert set(static) <= set(inspect.signature(function).parameters)

        @functools.wraps(function)
        def on_any_mesh(*args: Any, **kwargs: Any) -> Any:
            fixed = functools.partial(function, **{n: kwargs.pop(n) for n in static if n in kwargs})
            meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves((args, kwargs)))
            mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
            if mesh is None:
                return fixed(*args, **kwargs)
            # Explicit sharding rejects mixing a sharded batch with a constant, as in a table
            # look-up. One example is never split, so the compiler can be left to place it.
            with jax.sharding.use_abstract_mesh(mesh):
                whole = jax.sharding.auto_axes(lambda a, k: fixed(*a, **k), out_sharding=jax.P())
                return whole(args, kwargs)

        return cast(_Function, jax.jit(on_any_mesh, static_argnames=static, inline=True))

    return decorate


def in_turn_on_cpu(function: _Function) -> _Function:
    """Under `vmap` on a CPU, run one example after another, so that each stays in the cache.

    It is for searches that pass over large temporaries many times. No gradient flows through.
    """
    custom = jax.custom_batching.custom_vmap(function)

    @custom.def_vmap
    def batched(size: int, mapped: list[Any], *args: Any) -> tuple[Any, Any]:
        (leaves, structure), flags = jax.tree.flatten(list(args)), jax.tree.leaves(mapped)

        def one(call: Callable[..., Any], own: list[Any]) -> Any:
            merged = [a if flag else b for flag, a, b in zip(flags, own, leaves, strict=True)]
            return call(*jax.tree.unflatten(structure, merged))

        def in_turn(batch: list[Any]) -> Any:
            # Each example is cut out a turn early. Fused into its readers, the cut would keep
            # them from being vectorised.
            def example(number: Scalar) -> Any:
                return jax.tree.map(
                    lambda v: jax.lax.dynamic_index_in_dim(v, number, 0, False), batch
                )

            def turn(own: list[Any], following: Scalar) -> tuple[Any, Any]:
                return example(following), one(custom, own)

            return jax.lax.scan(turn, example(0), np.arange(1, size + 1, dtype=np.int32))[1]

        at_once = jax.vmap(functools.partial(one, function))
        batch = [leaf if flag else None for flag, leaf in zip(flags, leaves, strict=True)]
        if size == 0:
            result = at_once(batch)
        else:
            result = jax.lax.platform_dependent(batch, cpu=in_turn, default=at_once)
        return result, jax.tree.map(lambda _: True, result)

    return cast(_Function, lambda *args: custom(*jax.lax.stop_gradient(args)))


def map_leading(
    function: Callable[[Any, Any], Any], rows: Any, shared: Any, wanted: Array, *, block: int
) -> Any:
    """`function(rows, shared)`, which works row by row, for the rows up to the last `wanted` one.

    A CPU takes `block` rows at a time, which stay in its cache, and leaves later blocks zero. An
    accelerator takes all at once. No gradient flows through.
    """
    size = len(wanted)

    def in_blocks(rows: Any, shared: Any, wanted: Array) -> Any:
        def run(number: Scalar, results: Any) -> Any:
            start = number * block  # a last, shorter block is moved back to fit
            own = jax.tree.map(lambda v: jax.lax.dynamic_slice_in_dim(v, start, block), rows)
            put = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
            return jax.tree.map(put, results, function(own, shared))

        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows, shared))
        count = jnp.max(jnp.where(wanted, np.arange(1, size + 1, dtype=np.int32), 0))
        return jax.lax.fori_loop(0, (count + block - 1) // block, run, blank)

    def on_any_backend(*arguments: Any) -> Any:
        return jax.lax.platform_dependent(
            *arguments, cpu=in_blocks, default=lambda rows, shared, _: function(rows, shared)
        )

    if size <= block:
        return in_turn_on_cpu(function)(rows, shared)
    return in_turn_on_cpu(on_any_backend)(rows, shared, wanted)
