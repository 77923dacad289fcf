"""The array type that kernels accept, and the decorator that compiles them."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

# Scenes hold NumPy arrays on the host and JAX arrays on a device; kernels take either.
Array = jax.Array | np.ndarray
Scalar = float | int | np.floating | np.integer | Array

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(*static: str) -> Callable[[_Function], _Function]:
    """`jax.jit` with the named arguments static, keeping the function's signature.

    A bare call in a notebook then compiles one program rather than one per primitive. Inside a
    caller's `jit` the function is inlined.
    """

    def decorate(function: _Function) -> _Function:
        assert set(static) <= set(inspect.signature(function).parameters)
        return cast(_Function, jax.jit(function, static_argnames=static, inline=True))

    return decorate
