"""The static sizes of a padded scene, and the buckets that keep compilations few."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

from ..errors import DataError
from .scene import Scene

# Rows on each rung of the shared ladder, for every eight agents. Waymo's ratios, with room.
_PER_EIGHT_AGENTS = {"agents": 8, "polylines": 48, "links": 256, "lights": 2, "route": 4}
_LAST_SHARED_RUNG = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Capacity:
    """How many rows each table has, and how many steps.

    A size left as None is chosen by `pad` and `stack`, and is not limited by `crop`.
    """

    agents: int | None = None
    steps: int | None = None
    points: int | None = None
    polylines: int | None = None
    links: int | None = None
    lights: int | None = None
    route: int | None = None

    def __post_init__(self) -> None:
        for axis, size in self.sizes().items():
            if not isinstance(size, int | np.integer) or size < 0:
                raise ValueError(f"the capacity for {axis} must be a whole number, not {size!r}")

    @classmethod
    def of(cls, scenes: Scene | Iterable[Scene]) -> Self:
        """The smallest sizes that hold all of `scenes`, not counting their padding."""
        most: dict[str, int] = {}
        for scene in [scenes] if isinstance(scenes, Scene) else scenes:
            require_single(scene)
            sizes = {name: _rows_used(table.exists) for name, table in scene.tables().items()}
            sizes["steps"] = int(scene.num_steps)
            most = {axis: max(size, most.get(axis, 0)) for axis, size in sizes.items()}
        return cls(**most)

    def sizes(self) -> dict[str, int]:
        """The sizes that are set, by name."""
        return {axis: size for axis, size in vars(self).items() if size is not None}

    def bucket(self) -> Self:
        """The smallest standard capacity that holds this one.

        Points grow by at most a quarter from one bucket to the next. The other tables climb one
        short ladder together as far as 128 agents, and each alone beyond. Steps stay as they are.

        >>> Capacity(agents=83, points=19636, polylines=301, steps=91).bucket()
        Capacity(agents=128, steps=91, points=20480, polylines=768, links=4096, lights=32, route=64)
        """
        own = {a: _rung_for(-(-(getattr(self, a) or 0) // n)) for a, n in _PER_EIGHT_AGENTS.items()}
        together = min(max(own.values()), _LAST_SHARED_RUNG)
        shared = {axis: n * max(own[axis], together) for axis, n in _PER_EIGHT_AGENTS.items()}
        return type(self)(steps=self.steps, points=_point_bucket(self.points or 0), **shared)

    def holds(self, other: "Capacity") -> bool:
        """Whether nothing of `other` is larger than this."""
        mine = self.sizes()
        return all(n <= mine.get(axis, n) for axis, n in other.sizes().items())

    def __or__(self, other: "Capacity") -> Self:
        """The larger of each size."""
        mine = self.sizes()
        return dataclasses.replace(
            self, **{axis: max(n, mine.get(axis, 0)) for axis, n in other.sizes().items()}
        )


def require_single(scene: Scene) -> None:
    """Raise unless `scene` is one scene. This reads shapes only, so it works under `jit`."""
    if not isinstance(scene, Scene):
        raise TypeError(f"expected a Scene, not {type(scene).__name__}")
    if scene.origin.ndim != 1:
        raise DataError(
            f"expected one scene, not a batch of shape {scene.origin.shape[:-1]}: "
            "use jax.vmap for a feature function, or jaxfeat.unstack"
        )


def _rows_used(exists: object) -> int:
    return len(np.asarray(exists).tobytes().rstrip(b"\0"))


def _rung_for(needed: int) -> int:
    """In eights of agents: 16, 32, 64 and 128 agents, then half as many again each time."""
    rung = 2
    while rung < needed:
        rung = rung * 2 if rung < _LAST_SHARED_RUNG else rung * 3 // 2
    return rung


def _point_bucket(needed: int) -> int:
    """512, 640, 768, 896, 1024, 1280 and so on."""
    step = 1 << max(int(needed).bit_length() - 3, 7)
    return max(-(-needed // step) * step, 512)
