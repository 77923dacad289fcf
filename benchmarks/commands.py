"""The command line, by the wall clock: a first run with an empty cache, and the next."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import cases, timing
from tests.support import waymo

SCENES = 20
_PROGRAM = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
from jaxfeat.adapters.cli import main
main()
"""
_IMPORT = """
import time, jax.numpy
start = time.perf_counter()
from jaxfeat import *
print(time.perf_counter() - start)
"""


def twice(folder, *arguments, output=None):
    with tempfile.TemporaryDirectory(dir=folder) as own:
        environment, seconds, peaks = os.environ | {"JAX_COMPILATION_CACHE_DIR": own}, [], []
        for run in "12":
            command = [sys.executable, "-c", _PROGRAM, *map(str, arguments)]
            command += ["-o", f"{own}/{run}{output}"] if output is not None else []
            start = time.perf_counter()
            printed = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
            seconds.append(time.perf_counter() - start)
            peaks.append(int(printed.split()[-1]) / 1024)
    return *seconds, max(peaks)


def rows(folder):
    yield "--help", "", *twice(folder, "--help")
    yield "demo", "", *twice(folder, "demo")
    for size in cases.SIZES:
        records = [waymo.encode(waymo.scenario(scene)) for scene in cases.scenes(size)]
        named = (records[n % 2] + waymo.encode({5: b"%d" % n}) for n in range(SCENES))
        (shard := folder / size).write_bytes(waymo.framed(*named))
        yield "info", size, *twice(folder, "info", shard)
        yield "convert", size, *twice(folder, "convert", shard, output="")
        for kind in ("smart", "catk", "vbd", "centerline", "trajectron"):
            yield f"features {kind}", size, *twice(folder, "features", kind, shard, output="")
        yield "evaluate", size, *twice(folder, "evaluate", shard, "--policy=random", output=".csv")
        yield "plot", size, *twice(folder, "plot", shard, output=".png")


def main():
    timing.arguments(__doc__)
    added = float(subprocess.check_output([sys.executable, "-c", _IMPORT]))
    print(f"Importing every core name adds {added:.2f} s to JAX's own import")
    with tempfile.TemporaryDirectory() as folder:
        header = ["Command", f"{SCENES} scenes", "First run s", "Next run s", "Peak MB"]
        timing.table(header, rows(Path(folder)))


if __name__ == "__main__":
    main()
