"""What SMART-family models are fed, in CAT-K's form: map segments, map tokens and motion tokens."""

from .features import CatkFeatures, catk_features
from .segments import CatkCodes
from .tokens import AgentTokens, Vocabulary, agent_tokens, map_tokens, token_trajectories

__all__ = [
    "AgentTokens",
    "CatkCodes",
    "CatkFeatures",
    "Vocabulary",
    "agent_tokens",
    "catk_features",
    "map_tokens",
    "token_trajectories",
]
