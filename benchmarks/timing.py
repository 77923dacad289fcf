"""How everything here is timed."""

import argparse
import multiprocessing
import os
import shlex
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax

ROUNDS = 5


def arguments(description, **commands):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that JAXFEAT_TEST_DATA would name")
    for name, help in commands.items():
        parser.add_argument(f"--{name}", help=help)
    print(f"JAX {jax.__version__} on {jax.default_backend()}, {cores()} core(s)")
    return parser.parse_args()


def cores():
    return len(os.sched_getaffinity(0))


def clock():
    """CPU time on one core, which other processes disturb least; otherwise the wall clock."""
    pinned = cores() == 1 and jax.default_backend() == "cpu"
    return time.process_time() if pinned else time.perf_counter()


def once(job):
    start = clock()
    jax.block_until_ready(job())
    return (clock() - start) * 1e3


def milliseconds(jobs, seconds=0.5):
    """The median warm time of each job. They take turns, so none has the caches to itself."""
    for job in jobs.values():
        once(job)
    times, start = {name: [] for name in jobs}, time.perf_counter()
    while time.perf_counter() - start < seconds or len(times[next(iter(jobs))]) < 3:
        for name, job in jobs.items():
            times[name].append(once(job))
    return {name: statistics.median(each) for name, each in times.items()}


def copy_rate():
    """Bytes read and written a millisecond, in place on 16 MB."""
    add, block = jax.jit(lambda v: v + 1, donate_argnums=0), [jax.numpy.zeros(1 << 22)]
    rate = (
        2 * block[0].nbytes / milliseconds({0: lambda: block.append(add(block.pop())) or block})[0]
    )
    print(f"A copy moves {rate / 1e6:.0f} GB a second")
    return rate


def compile_seconds(function, *args):
    jax.clear_caches()
    return once(lambda: jax.jit(function).lower(*args).compile() and None) / 1e3


def printed_number(command, *args):
    return float(subprocess.check_output([*shlex.split(command), *map(str, args)]).split()[-1])


def in_new_process(job, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *args).result()


def peak_megabytes():
    """This process's own peak. `ru_maxrss` would include its parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def table(header, rows):
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
        cells = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
