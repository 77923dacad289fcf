"""The simulator, policy evaluation, and VBD features from GPUDrive's tensors."""

import functools
import itertools
import statistics
import time

import jax
import numpy as np

import jaxfeat as jf
from benchmarks import timing
from jaxfeat import adapters, sim
from jaxfeat.adapters import gpudrive

NUMBERS = (222, 325, 402)
# GPUDrive's CPU backend without its unused raster, on a core where the yardstick took 214 ms.
STEPPING_MS, EVALUATION_MS, THEIR_YARDSTICK_MS = 545, 630, 214
CONFIG = sim.Config(collision_behavior="ignore")


def files(data):
    return [data / f"gpudrive/inputs/scenes/tfrecord-00000-of-01000_{n}.json" for n in NUMBERS]


def checkpoint(data):
    return gpudrive.load_policy(data / "gpudrive/inputs/late_fusion.safetensors")


@jax.jit
def episode(world, actions, slots):
    """Every observation is written out, so that none can be optimised away."""

    def advance(carry, action):
        state = sim.step(world, carry[0], action)
        seen = sim.observe(world, state, slots)
        return (state, seen), seen[state.step % len(seen), state.step]

    state = sim.reset(world)
    return jax.lax.scan(advance, (state, sim.observe(world, state, slots)), actions)


def simulation(data, yardstick):
    scenes, policy = [next(gpudrive.read(file)) for file in files(data)], checkpoint(data)
    worlds = [sim.prepare(scene, CONFIG) for scene in scenes]
    actions = np.random.default_rng(0).integers(91, size=(91, 64), dtype=np.int32)

    def stepping(chosen):
        arguments = jax.device_put([(w, actions, np.flatnonzero(chosen(w.slots))) for w in worlds])
        return lambda: [episode(*each) for each in arguments]

    def evaluation(inputs):
        assert (
            gpudrive.evaluate(policy, inputs, deterministic=True)["goal_achieved_count"].sum() > 40
        )

    jobs = {
        "91 steps, observing the 53 controlled agents": stepping(lambda s: s.controlled),
        "91 steps, observing every agent": stepping(lambda s: s.exists),
        "`evaluate`, from scenes": functools.partial(evaluation, scenes),
        "`evaluate`, from JSON files": functools.partial(evaluation, files(data)),
    }
    ours, scale = [], []
    for _ in range(timing.ROUNDS):
        ours.append(timing.milliseconds(jobs))
        scale.append(timing.printed_number(yardstick) / THEIR_YARDSTICK_MS if yardstick else np.nan)
    for name in jobs:
        mine = statistics.median(each[name] for each in ours)
        theirs = (STEPPING_MS if "steps" in name else EVALUATION_MS) * statistics.median(scale)
        yield name, mine, theirs, theirs / mine


def vbd(data, reference):
    paths = [data / f"gpudrive/golden/{n}/tensors_mixed32.npz" for n in NUMBERS]
    tensors = [dict(np.load(path)) for path in paths]
    features = jax.jit(jax.vmap(lambda s: jf.vbd_features(s, agent_mask=s.agents.controllable)))
    batches = [gpudrive.from_sim(each) for each in tensors]
    assert all(features(batch).agents_valid.any() for batch in batches)
    jobs = {
        "`vbd_features`": lambda: [features(batch) for batch in batches],
        "`from_sim` and `vbd_features`": lambda: [features(gpudrive.from_sim(t)) for t in tensors],
    }
    theirs = sum(timing.printed_number(reference, path) for path in paths) if reference else np.nan
    for name, job in jobs.items():
        mine = timing.milliseconds({0: job}, 2)[0]
        yield name, mine, theirs, theirs / mine


def many(data, count):
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: (
            compilations.append(seconds) if "backend_compile" in event else 0
        )
    )
    inputs = [*files(data), *(data / "womd/inputs").glob("*scenario*.tfrecord")]
    assert len(list(adapters.read(inputs[-1]))) == 1
    start = time.perf_counter()
    table = gpudrive.evaluate(checkpoint(data), itertools.islice(itertools.cycle(inputs), count))
    rate = len(table) / (time.perf_counter() - start)
    return len(table), rate, len(compilations), sum(compilations), timing.peak_megabytes()


def main():
    options = timing.arguments(
        __doc__,
        yardstick="a command that prints the SMART script's CPU milliseconds on its default record",
        reference="a command that prints the VBD script's CPU milliseconds for a file of tensors",
        scenes="how many scenes the long evaluation has; 10,000 by default",
    )
    timing.table(
        ["Three scenes", "ms", "GPUDrive ms, scaled", "Ratio"],
        simulation(options.data, options.yardstick),
    )
    timing.table(["Three scenes", "ms", "Script ms", "Ratio"], vbd(options.data, options.reference))
    row = timing.in_new_process(many, options.data, int(options.scenes or 10_000))
    timing.table(["Scenes", "Scenes a second", "Compilations", "Compiling s", "Peak MB"], [row])


if __name__ == "__main__":
    main()
