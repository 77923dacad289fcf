"""Late-fusion checkpoints. Only weights are read, and torch is not needed."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from jaxfeat.errors import DataError, located

from .. import limits, unpickle

if TYPE_CHECKING:
    from jaxfeat.sim.policy import LateFusion


def load_policy(path: str | os.PathLike[str]) -> "LateFusion":
    """The network in a `.safetensors` file, or in a GPUDrive `.pt` checkpoint or state dict."""
    from jaxfeat.sim.policy import LateFusion

    path = Path(path).expanduser()
    content: Any = (
        _safetensors(path) if path.suffix == ".safetensors" else unpickle.load_torch(path)
    )
    with located(str(path)):
        weights = content.get("parameters", content) if isinstance(content, dict) else None
        if not isinstance(weights, dict):
            raise DataError("it holds neither a state dict nor one under 'parameters'")
        arrays = {str(name): each for name, each in weights.items() if isinstance(each, np.ndarray)}
        return LateFusion.from_torch(arrays)


def _safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        with located(str(path)):
            return safetensors.numpy.load(limits.bounded_file(path).read_bytes())
    except (safetensors.SafetensorError, KeyError) as error:
        raise DataError(f"{path}: it is not a readable safetensors file ({error})") from None
