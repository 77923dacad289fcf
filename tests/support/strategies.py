"""Hypothesis inputs of fixed shapes. Values lie on a grid, so ties and repeats are common."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays


def grid(*shape, reach=20):
    quarters = st.integers(-4 * reach, 4 * reach).map(lambda n: n / 4)
    return arrays(np.float32, shape, elements=quarters, fill=st.nothing()) | arrays(
        np.float32, shape, elements=quarters
    )


def masks(*shape):
    return arrays(bool, shape, fill=st.nothing()) | arrays(bool, shape)
