"""GPUDrive's YAML settings for an evaluation."""

import dataclasses
import os
from pathlib import Path

import yaml

from jaxfeat.errors import DataError, located
from jaxfeat.sim import Config

from .. import limits

# They choose scenes, hardware and pictures, and leave each scene's result as it is.
_WITHOUT_EFFECT = {
    *("res_path", "train_dir", "test_dir", "test_dataset_size", "sampling_seed"),
    *("num_worlds", "device", "render_3d", "init_roadgraph"),
}
_ONLY_WHEN_OFF = (
    "lidar_obs",
    "bev_obs",
    "disable_classic_obs",
    "use_vbd",
    "vbd_in_obs",
    "init_steps",
)


def load_config(path: str | os.PathLike[str]) -> Config:
    """The settings of a file such as GPUDrive's `eval_config.yaml`. An unknown key is an error."""
    known = {field.name for field in dataclasses.fields(Config)}
    with located(str(path)):
        content = limits.bounded_file(Path(path).expanduser(), limits.SETTINGS_BYTES).read_bytes()
        try:
            settings = yaml.safe_load(content) if _is_flat(yaml.compose(content)) else None
        except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError) as error:
            raise DataError(f"it is not plain YAML: {' '.join(str(error).split())}") from None
        if not isinstance(settings, dict):
            raise DataError("it must hold settings, one 'key: value' a line")
        for key, value in settings.items():
            if key in _ONLY_WHEN_OFF and value:
                raise DataError(f"{key}: {str(value).lower()} is not supported")
            if key not in {*known, *_WITHOUT_EFFECT, *_ONLY_WHEN_OFF}:
                raise DataError(f"{key!r} is not a setting; those are {', '.join(sorted(known))}")
        return Config(**{key: value for key, value in settings.items() if key in known})


def _is_flat(root: yaml.Node | None) -> bool:
    """Nested values are no settings, and through aliases they can unfold without end."""
    pairs = root.value if isinstance(root, yaml.MappingNode) else [[root]]
    return all(isinstance(node, yaml.ScalarNode) for pair in pairs for node in pair)
