"""Flax NNX, importable on every JAX that jaxfeat runs on.

Flax 0.12.12 asks a private table of JAX which types are pytree nodes, and JAX 0.12.2 has no such
table. A stand-in answers from the public function that replaced it.
"""

import importlib

import jax


class _NodeTypes:
    def __contains__(self, kind: type) -> bool:
        return bool(vars(jax.tree_util)["is_tree_node"](kind))


vars(importlib.import_module("jax._src.tree_util")).setdefault("_registry", _NodeTypes())

from flax import nnx  # noqa: E402

__all__ = ["nnx"]
