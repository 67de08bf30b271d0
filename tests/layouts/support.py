"""Patterns that reach every part of the packed format."""

import numpy as np
import scipy.sparse
from hypothesis import strategies as st

from cusparse_py._layouts import packed


def banded(random, rows, columns):
    offsets = random.choice(np.arange(-40, 40), random.integers(1, 7), replace=False)
    return sum(np.eye(rows, columns, k) for k in offsets) * (random.random((rows, columns)) < 0.95)


def scattered(random, rows, columns):
    return random.random((rows, columns)) < 0.1 * (random.random((rows, 1)) < 0.8)


def skewed(random, rows, columns):
    """From empty rows to full ones."""
    return random.random((rows, columns)) < (1.1 * random.random((rows, 1))) ** 6


def full(random, rows, columns):
    return np.ones((rows, columns))


@st.composite
def patterns(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    make = draw(st.sampled_from([banded, scattered, skewed, full]))
    return scipy.sparse.csr_array(make(random, *random.integers(1, 140, 2)).astype(float))


choices = st.builds(
    packed.Choice,
    sorts_rows=st.booleans(),
    most_steps=st.sampled_from([1, 2, 7, 128]),
    value_bytes=st.sampled_from([0.25, 8]),
    column_coding=st.sampled_from([None, packed.DIAGONAL, packed.NARROW, packed.WIDE]),
)
