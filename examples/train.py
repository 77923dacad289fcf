"""Train a small trajectory predictor, with augmentation and features inside the sharded step.

    python examples/train.py
    python examples/train.py students001.txt --test biwi_eth.txt

It sees 8 steps of 0.4 s and predicts 12, for every agent of any dataset.
"""

import argparse
import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxfeat as jf
from jaxfeat import transforms
from jaxfeat.adapters import loader, town
from jaxfeat.compat import nnx

DT, HISTORY, FUTURE = 0.4, 7, 12
RADIUS, NEIGHBOURS = 10.0, 8
ANYONE = dataclasses.replace(jf.ETH_UCY.types[0], agent_types=tuple(jf.AgentType), radii=(RADIUS,))
CONFIG = jf.TrajectronConfig(types=(ANYONE,), history=HISTORY, future=FUTURE)


def constant_velocity(sample):
    last_move = (sample.x_st[-1, :2] - sample.x_st[-2, :2]) * RADIUS
    return jnp.arange(1.0, FUTURE + 1)[:, None] * last_move[None]


class Predictor(nnx.Module):
    """A correction to constant velocity, in units of the agent's own pace."""

    def __init__(self, rngs, width=64):
        self.own = nnx.Linear(2 * HISTORY, width, rngs=rngs)
        self.other = nnx.Linear(4, width, rngs=rngs)
        self.hidden = nnx.Linear(2 * width, 2 * width, rngs=rngs)
        self.out = nnx.Linear(2 * width, 2 * FUTURE, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, sample):
        moves = jf.ops.masked(jnp.diff(sample.x_st[:, :2], axis=0) * RADIUS, sample.x_valid[:-1])
        pace = jf.ops.norm(moves).max() + 0.1
        near = sample.neighbours[ANYONE.name]
        others = jf.ops.masked(nnx.relu(self.other(jnp.tanh(near.states[:, -1, :4]))), near.exists)
        joined = jnp.concatenate([nnx.relu(self.own(moves.ravel() / pace)), others.max(0)])
        correction = self.out(nnx.relu(self.hidden(joined))).reshape(FUTURE, 2)
        return constant_velocity(sample) + pace * correction


def samples_at(scene, step, key=None):
    """Every agent's sample at one step; with a key, augmented."""
    scene = transforms.window(scene, step, history_steps=HISTORY, future_steps=FUTURE, dt=DT)
    if key is not None:
        turn, flip, thin = jax.random.split(key, 3)
        scene = transforms.random_mirror(flip, transforms.random_rotation(turn, scene))
        scene = transforms.drop_agents(thin, scene)

    def sample(agent):
        return jf.trajectron_features(
            scene, HISTORY, agent, config=CONFIG, max_neighbours=NEIGHBOURS
        )

    return jax.vmap(sample)(jnp.arange(len(scene.agents.exists)))


def errors(model, samples):
    """For the model and constant velocity, sums over complete samples: mean error, final, one."""

    def of(predict):
        distance = jf.ops.norm(jax.vmap(predict)(samples) - samples.y_st)
        each = jnp.stack([distance.mean(1), distance[:, -1], jnp.ones(len(distance))], axis=1)
        return jf.ops.masked(each, samples.x_valid.all(1) & samples.y_valid.all(1)).sum(0)

    return jnp.stack([of(model), of(constant_velocity)])


def train(model, source, steps, batch_size, mesh):
    """The trained model, and each step's loss beside constant velocity's."""
    structure, weights = nnx.split(model)
    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, steps))

    def loss(weights, batch, keys):
        def of_scene(scene, key):
            when, how = jax.random.split(key)
            before, after = (jnp.round(n * DT / scene.dt).astype(int) for n in (HISTORY, FUTURE))
            step = jax.random.randint(when, (), before, scene.num_steps - after)
            return errors(nnx.merge(structure, weights), samples_at(scene, step, how))

        totals = jax.vmap(of_scene)(batch, keys).sum(0)
        return totals[0, 0] / jnp.maximum(totals[0, 2], 1), totals[:, 0]

    @jax.jit
    def train_step(weights, moments, batch, number):
        print(f"Compiling for {batch}")
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), number), batch_size)
        gradients, totals = jax.grad(loss, has_aux=True)(weights, batch, keys)
        updates, moments = optimiser.update(gradients, moments)
        return optax.apply_updates(weights, updates), moments, totals

    everywhere, by_scene = (jax.NamedSharding(mesh, spec) for spec in (jax.P(), jax.P("batch")))
    weights, moments = jax.device_put((weights, optimiser.init(weights)), everywhere)
    batches = loader.batches(source, batch_size, shuffle=True, epochs=None, device=by_scene)
    losses = []
    for number, batch in enumerate(itertools.islice(batches, steps)):
        weights, moments, totals = train_step(weights, moments, batch, number)
        losses.append(totals)
    return nnx.merge(structure, jax.device_get(weights)), np.array(losses)


def evaluate(model, source):
    """The model's and constant velocity's errors, over each complete sample once."""

    @jax.jit
    def of_scene(scene):
        def at(step):
            owned = (step >= scene.window.owned_from) & (step < scene.window.owned_until)
            return jf.ops.masked(errors(model, samples_at(scene, step)), owned)

        return jax.lax.map(at, jnp.arange(scene.agents.valid.shape[1])).sum(0)

    scenes = (jf.unstack(batch)[0] for batch in loader.batches(source, 1))
    return sum(np.asarray(of_scene(scene), float) for scene in scenes)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", nargs="?", help="a file, folder or store; by default the town")
    parser.add_argument("--test", help="likewise; by default other towns, or the training data")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=4, help="scenes for each device")
    options = parser.parse_args(arguments)
    if options.steps < 10 or options.batch_size < 1:
        parser.error("it needs 10 steps or more, and a scene in a batch")
    towns = [] if options.train else list(town.scenes(40, blocks=1, agents=16))

    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (jax.sharding.AxisType.Auto,))
    source, batch_size = options.train or towns[:32], options.batch_size * mesh.size
    model, losses = train(Predictor(nnx.Rngs(0)), source, options.steps, batch_size, mesh)
    first, *_, last = (np.divide(*part.sum(0)) for part in np.array_split(losses, 10))
    print(f"Loss, as a share of constant velocity's: {first:.3f} at first, {last:.3f} at last")

    totals = evaluate(model, options.test or options.train or towns[32:])
    kind = "training" if options.train and not options.test else "test"
    print(f"{int(totals[0, 2]):,} {kind} samples")
    for name, (mean, final, count) in zip(("Model", "Constant velocity"), totals, strict=True):
        print(f"{name}: ADE {mean / max(count, 1):.3f} m, FDE {final / max(count, 1):.3f} m")


if __name__ == "__main__":
    main()
