"""`jaxfeat demo`: the main job, on scenes that need no download."""

import time
from typing import Annotated

import typer

from ..compilation import keep_compilations

_TIMED_SECONDS = 0.5
_SHOWN = {
    "smart_features": ("agent.position", "map_polygon.type", "map_point.position"),
    "vbd_features": ("agents_history", "agents_future", "polylines", "relations"),
}


def demo(batch_size: Annotated[int, typer.Option(min=1, help="Scenes in the batch.")] = 4) -> None:
    """Compute SMART and VBD features for a procedural town, and show shapes and speed."""
    import operator

    import jax

    import jaxfeat as jf

    from .. import town

    keep_compilations()
    scenes = list(town.scenes(batch_size))
    size, batch = jf.Capacity.of(scenes), jax.device_put(jf.stack(scenes))
    typer.echo(
        f"{batch_size} scenes of a procedural town on {jax.default_backend()}: {size.agents} "
        f"agents, {size.steps} steps, {size.polylines} polylines and {size.points:,} map points"
    )
    for name, fields in _SHOWN.items():
        typer.echo(f"\njax.jit(jax.vmap(jf.{name}))(batch)")
        function, start = jax.jit(jax.vmap(getattr(jf, name))), time.perf_counter()
        features = jax.block_until_ready(function(batch))
        first_call, calls, start = time.perf_counter() - start, 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < _TIMED_SECONDS:
            jax.block_until_ready(function(batch))
            calls += 1
        for field in fields:
            typer.echo(f"  {field:<20}{operator.attrgetter(field)(features).shape}")
        rate = calls * batch_size / elapsed
        typer.echo(f"  {rate:,.0f} scenes a second, after a first call of {first_call:.1f} s")
