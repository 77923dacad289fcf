"""Comparisons, and the rules that every core function keeps."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec


def assert_same(actual, expected, atol=0.0):
    """Equal pytrees: integers and masks exactly, floats within `atol`."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    leaves = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    for (path, mine), theirs in leaves:
        assert_close(mine, theirs, atol, jax.tree_util.keystr(path))


def assert_close(actual, expected, atol=0.0, name=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, name
    if actual.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 0, atol, equal_nan=False, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_same_angle(actual, expected, atol):
    gap = np.angle(np.exp(1j * (np.asarray(actual, np.float64) - expected)))
    assert_close(gap, np.zeros(np.shape(expected)), atol)


def assert_transforms_agree(function, first, second, atol=1e-5):
    """A bare call, jit, vmap, and vmap sharded over an explicit mesh, on two argument tuples."""
    singles = [function(*arguments) for arguments in (first, second)]
    assert_same(jax.jit(function)(*first), singles[0], atol)
    expected = jax.tree.map(lambda *leaves: np.stack(leaves), *singles)
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), first, second)
    batched = jax.jit(jax.vmap(function))
    assert_same(batched(*batch), expected, atol)

    mesh = jax.make_mesh((2,), ("batch",), (jax.sharding.AxisType.Explicit,), devices=cpus())
    sharded = batched(*jax.device_put(batch, NamedSharding(mesh, PartitionSpec("batch"))))
    assert not jax.tree.leaves(sharded)[0].is_fully_replicated
    assert_same(jax.device_get(sharded), expected, atol)


def assert_lowers_for_accelerators(function, *arguments):
    """Batched, for CUDA and TPU: no host callback, no float64, no product at low precision."""
    leaves, structure = jax.tree.flatten(arguments)
    batch = [jax.ShapeDtypeStruct((2, *leaf.shape), leaf.dtype) for leaf in leaves]
    flat = jax.jit(jax.vmap(lambda *v: jax.tree.leaves(function(*structure.unflatten(v)))))
    exports = (jax.export.export(flat, platforms=[each])(*batch) for each in ("cuda", "tpu"))
    texts = [re.sub(r"loc\(.*", "", each.mlir_module()) for each in exports]
    for text in texts:
        assert not re.search(r"callback|[<x]f64>|[<x]b?f16>|infeed|outfeed|stablehlo\.send", text)
        for product in re.findall(r"stablehlo\.(?:dot|convolution).*", text):
            assert "precision = [HIGHEST, HIGHEST]" in product
    return texts


def cpus():
    return jax.devices("cpu")


def gradient_of(function):
    """The gradient of the sum of all float outputs, as a list over all float inputs."""

    def total(arguments):
        return sum(jnp.sum(leaf) for leaf in _floats(function(*arguments)))

    return jax.jit(lambda *arguments: _floats(jax.grad(total, allow_int=True)(arguments)))


def assert_finite(tree):
    assert all(np.isfinite(leaf).all() for leaf in _floats(tree))


def _floats(tree):
    return [leaf for leaf in jax.tree.leaves(tree) if leaf.dtype == np.float32]


def spoil(values, valid, junk=np.nan):
    """`values` with junk wherever `valid`, which covers their leading axes, is false."""
    values = np.array(values)
    filler = {"f": junk, "b": True}.get(values.dtype.kind, 99 if values.itemsize == 1 else 123456)
    values[~np.asarray(valid)] = filler
    return values
