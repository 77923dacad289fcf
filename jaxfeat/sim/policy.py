"""GPUDrive's late-fusion network, in Flax NNX."""

import functools
from collections.abc import Mapping
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ..compat import nnx
from ..errors import DataError
from .config import PARTNER_COLUMNS, ROAD_COLUMNS, ROAD_ROWS_SEEN, SLOTS

# An accelerator's default precision would move logits enough to change actions.
_Linear = functools.partial(nnx.Linear, precision=jax.lax.Precision.HIGHEST)


class _Branch(nnx.Module):
    def __init__(self, inputs: int, width: int, rngs: nnx.Rngs) -> None:
        self.first = _Linear(inputs, width, rngs=rngs)
        self.norm = nnx.LayerNorm(width, epsilon=1e-5, rngs=rngs)
        self.second = _Linear(width, width, rngs=rngs)

    def __call__(self, rows: jax.Array) -> jax.Array:
        """The maximum over the rows, empty ones included."""
        return self.second(jnp.tanh(self.norm(self.first(rows)))).max(-2)


class LateFusion(nnx.Module):
    """Embeds the agent, its partners and the road, and joins them. Calling it gives logits."""

    def __init__(
        self,
        *,
        ego_size: int = 6,
        width: int = 64,
        hidden: int = 128,
        actions: int = 91,
        rngs: nnx.Rngs,
    ) -> None:
        self.ego_embed = _Branch(ego_size, width, rngs)
        self.partner_embed = _Branch(PARTNER_COLUMNS, width, rngs)
        self.road_map_embed = _Branch(ROAD_COLUMNS, width, rngs)
        self.shared_embed = _Linear(3 * width, hidden, rngs=rngs)
        self.actor = _Linear(hidden, actions, rngs=rngs)
        self.critic = _Linear(hidden, 1, rngs=rngs)

    def __call__(self, observations: Float[jax.Array, "*agents size"]) -> jax.Array:
        return self.actor(self._embed(observations))

    def logits_and_value(self, observations: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Both heads."""
        hidden = self._embed(observations)
        return self.actor(hidden), self.critic(hidden)[..., 0]

    def _embed(self, observations: jax.Array) -> jax.Array:
        branches = self.ego_embed, self.partner_embed, self.road_map_embed
        shapes = [
            (rows, b.first.in_features)
            for rows, b in zip((1, SLOTS - 1, ROAD_ROWS_SEEN), branches, strict=True)
        ]
        ends = np.cumsum(np.prod(shapes, axis=1))
        if observations.shape[-1] != ends[-1]:
            raise DataError(
                f"the network takes observations of {ends[-1]} values, but these settings give "
                f"{observations.shape[-1]}"
            )
        blocks = jnp.split(observations, ends[:-1].tolist(), axis=-1)
        pooled = [
            branch(block.reshape(*block.shape[:-1], *shape))
            for branch, block, shape in zip(branches, blocks, shapes, strict=True)
        ]
        return self.shared_embed(jnp.concatenate(pooled, axis=-1))

    @classmethod
    def from_torch(cls, weights: Mapping[str, np.ndarray]) -> Self:
        """The network with a GPUDrive state dict's weights, which also give its sizes."""

        def shape(name: str) -> tuple[int, ...]:
            if name not in weights or np.ndim(weights[name]) != 2:
                raise DataError(f"it is not a late-fusion network: it has no matrix {name!r}")
            return np.shape(weights[name])

        (width, ego_size), (actions, hidden) = shape("ego_embed.0.weight"), shape("actor.weight")
        network = nnx.eval_shape(
            lambda: cls(
                ego_size=ego_size, width=width, hidden=hidden, actions=actions, rngs=nnx.Rngs(0)
            )
        )
        parameters = network.torch_parameters()
        for name in sorted({*weights, *parameters}):
            found = np.shape(weights[name]) if name in weights else "nothing"
            needed = parameters[name].shape[::-1] if name in parameters else "nothing"
            if found != needed:
                raise DataError(f"it has {found} at {name!r}, where the network has {needed}")
            values = np.asarray(weights[name], np.float32).T
            if not np.isfinite(values).all():
                raise DataError(f"{name!r} holds NaN or infinity")
            parameters[name].set_value(jax.device_put(values))
        return network

    def torch_parameters(self) -> dict[str, nnx.Variable[jax.Array]]:
        """The parameters under GPUDrive's names. Its matrices are the transposes of these."""
        renamed = {"first": "0", "norm": "1", "second": "4", "shared_embed": "shared_embed.0"}
        renamed |= {"kernel": "weight", "scale": "weight"}
        return {
            ".".join(renamed.get(str(part), str(part)) for part in path): node
            for path, node in nnx.iter_graph(self)
            if isinstance(node, nnx.Param)
        }
