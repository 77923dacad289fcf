"""GPUDrive's scenes, tensors, checkpoints and policy evaluation, without its C++ build."""

from .checkpoints import load_policy
from .environment import evaluate_env
from .evaluation import evaluate
from .live import from_sim
from .results import summarise
from .scene_file import read
from .settings import load_config

__all__ = [
    "evaluate",
    "evaluate_env",
    "from_sim",
    "load_config",
    "load_policy",
    "read",
    "summarise",
]
