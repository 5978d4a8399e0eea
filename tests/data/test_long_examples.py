import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kshw.data.examples import Example
from kshw.data.long_examples import split_long_examples
from tests.data.synthetic import RATE, create_dataset


@given(st.integers(0, 100), st.integers(1, 9 * RATE))
def test_segments_are_bounded_and_partition_example(start, length):
    recording = np.arange(start + length + 10).astype(np.int16)
    example = Example("a", None, "", recording, start, start + length)
    segments = split_long_examples(create_dataset([example]), seconds=1).examples
    assert max(len(segment.samples) for segment in segments) < 2 * RATE
    assert (len(segments) == 1) == (length < 2 * RATE)
    assert np.array_equal(np.concatenate([s.samples for s in segments]), example.samples)
