"""Tokens beside CAT-K's tokenizer, and nearest k beside `lax.top_k`."""

import functools
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxfeat as jf
from benchmarks import timing
from benchmarks.womd import FILES
from jaxfeat.adapters import export, vocabularies, womd


def tokens(inputs, reference, folder):
    vocabulary = jax.device_put(vocabularies.load(*inputs.glob("vocab_*.npz")))

    def tokenise(features):
        return jf.map_tokens(features, vocabulary), jf.agent_tokens(features, vocabulary)

    for name, file in list(FILES.items())[:3]:
        scene = jf.pad(next(womd.read(inputs / file)))
        features = jf.catk_features(scene)
        assert tokenise(features)[1].valid[:, 1].sum() == features.agent.exists.sum()
        (folder / "scene.pkl").write_bytes(export.as_pickle(export.catk(scene, features)))
        jobs = {
            0: functools.partial(tokenise, features),
            1: lambda s=scene: tokenise(jf.catk_features(s)),
        }
        alone, whole = timing.milliseconds(jobs, 2).values()
        theirs = timing.printed_number(reference, folder / "scene.pkl") if reference else np.nan
        sizes = int(features.agent.exists.sum()), int(features.segments.exists.sum())
        yield name, *sizes, theirs, alone, theirs / alone, whole, theirs / whole


def nearest():
    rng = np.random.default_rng(0)
    queries, points = (
        jax.device_put(rng.uniform(-150, 150, (n, 2)).astype("f4")) for n in (32, 20_000)
    )
    scores, valid = -jf.ops.squared_distances(queries, points), jax.numpy.ones(len(points), bool)
    for k in (1, 32, 200, 1000, 3000):
        top_k = jax.jit(functools.partial(jax.lax.top_k, k=k))
        jobs = {
            "top_k": functools.partial(top_k, scores),
            "smallest": functools.partial(jf.ops.smallest, -scores, valid, k=k),
            "nearest": functools.partial(jf.ops.nearest, queries, points, valid, k=k),
        }
        np.testing.assert_array_equal(jobs["smallest"]().rows, jobs["top_k"]()[1])
        theirs, alone, whole = timing.milliseconds(jobs, 1).values()
        yield k, theirs, alone, theirs / alone, whole, theirs / whole


def main():
    options = timing.arguments(
        __doc__, reference="a command that prints CAT-K's tokenizer's CPU milliseconds for a pickle"
    )
    header = [
        "Record",
        "Agents",
        "Segments",
        "CAT-K ms",
        "Tokens ms",
        "Ratio",
        "From the scene ms",
        "Ratio",
    ]
    with tempfile.TemporaryDirectory() as folder:
        timing.table(header, tokens(options.data / "womd/inputs", options.reference, Path(folder)))
    timing.table(["k", "`top_k` ms", "`smallest` ms", "Ratio", "`nearest` ms", "Ratio"], nearest())


if __name__ == "__main__":
    main()
