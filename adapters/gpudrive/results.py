"""The evaluation's table, its summary and its CSV file."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxfeat.sim import Metrics

from ..atomic import replacing

if TYPE_CHECKING:
    import pandas as pd

OUTCOMES = ("goal_achieved", "collided", "off_road", "other")
_COUNTS = [f"{outcome}_{kind}" for outcome in OUTCOMES for kind in ("count", "frac")]
_COLUMNS = ["scene", *_COUNTS, "controlled_agents_in_scene", "episode_lengths"]
# What a spreadsheet would run as a formula, or turn into a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|[\d\s.,:/%eE+-]+$")


def result_rows(names: Sequence[str], metrics: Metrics) -> Iterator[list[Any]]:
    """A row for each of the first worlds. Fractions are 0 where no agent is controlled."""
    metrics = jax.device_get(metrics)
    counts = np.stack([getattr(metrics, outcome).sum(-1) for outcome in OUTCOMES], axis=1).tolist()
    sizes, lengths = metrics.controlled.sum(-1).tolist(), metrics.episode_length.tolist()
    for name, own, size, length in zip(names, counts, sizes, lengths, strict=False):
        yield [name, *(cell for n in own for cell in (n, n / max(size, 1))), size, length]


def result_table(rows: list[list[Any]], dataset: str) -> "pd.DataFrame":
    """The reference script's columns."""
    import pandas as pd

    return pd.DataFrame(rows, columns=_COLUMNS).assign(dataset=dataset)


def summarise(table: "pd.DataFrame") -> "pd.DataFrame":
    """Each outcome's mean and spread over the scenes that have a controlled agent.

    An agent can reach its goal and also collide, so the outcomes are not shares of a whole.
    """
    counted = table[table["controlled_agents_in_scene"] > 0]
    fractions = counted[[f"{outcome}_frac" for outcome in OUTCOMES]].set_axis(
        list(OUTCOMES), axis=1
    )
    return fractions.agg(["mean", "std"]).T


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write the table whole or not at all. A name that would not stay text gets an apostrophe."""
    guarded = {
        column: [f"'{text}" if _NOT_TEXT.match(text) else text for text in table[column]]
        for column in ("scene", "dataset")
    }
    with replacing(path) as draft:
        table.assign(**guarded).to_csv(draft, index=False)
