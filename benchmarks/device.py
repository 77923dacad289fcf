"""Every core function: bare, under `jit`, and under `jit(vmap)`, at three sizes."""

import itertools
import re

import jax
import numpy as np

import jaxfeat as jf
from benchmarks import cases, timing

_MOST_BYTES = 4 << 30


def warm(function, arguments):
    turns = itertools.cycle(arguments)
    return timing.milliseconds({0: lambda: function(*next(turns))}, 0.15)[0]


def row(function, arguments, batches, copy_rate):
    jax.clear_caches()
    first = timing.once(lambda: function(*arguments[0])) / 1e3
    bare, placed = warm(function, arguments), jax.device_put(arguments)
    program = jax.jit(function).lower(*placed[0]).compile()
    memory = program.memory_analysis()
    peak = memory.temp_size_in_bytes + memory.output_size_in_bytes
    moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
    # The two scenes' arguments can differ in shape, as rasters do.
    placed = [each for each in placed if shapes(each) == shapes(placed[0])]
    jitted, batched = warm(program, placed), []
    for size in batches:
        if size * (peak + moved) > _MOST_BYTES:
            batched.append("")
            continue
        items = itertools.islice(itertools.cycle(placed), size)
        batch = jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *items))
        batched.append(warm(jax.jit(jax.vmap(function)), [batch]) / size)
    best = min(jitted, *filter(None, batched))
    return first, bare, jitted, *batched, peak / 2**20, best * copy_rate / moved


def shapes(tree):
    return jax.tree.map(np.shape, tree)


def rows(names, sizes, batches):
    copy_rate = timing.copy_rate()
    for (name, (function, prepare)), size in itertools.product(cases.CORE.items(), cases.SIZES):
        if re.search(names, name) and re.search(sizes, size):
            arguments = [prepare(jf.pad(scene)) for scene in cases.scenes(size)]
            yield name, size, *row(function, arguments, batches, copy_rate)


def main():
    options = timing.arguments(
        __doc__,
        only="a pattern for the functions' names",
        sizes="a pattern for the sizes' names",
        batches="batch sizes with commas; 1,8,64 by default",
    )
    batches = [int(size) for size in (options.batches or "1,8,64").split(",")]
    header = ["Function", "Size", "First call s", "Bare ms", "jit ms"]
    header += [*(f"Batch {size}, ms each" for size in batches), "Peak MB", "Over the floor"]
    timing.table(header, rows(options.only or "", options.sizes or "", batches))


if __name__ == "__main__":
    main()
