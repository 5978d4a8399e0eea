import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw.data.streams import Annotation
from kshw.evaluation.matching import compute_negative_seconds, match_events
from kshw.golden.results import Event
from tests.evaluation.test_scoring import FRAME_MODEL, WORD_MODEL

LABELS = [
    Annotation(1, 1.5, "low"),
    Annotation(4, 4.5, "low"),
    Annotation(4.6, 5, "_x"),
    Annotation(8, 9, "high"),
]


def count_outcomes(matching):
    hit_count = np.count_nonzero(~np.isnan(matching.latencies))
    return hit_count, matching.repeats, matching.substitutions, matching.false_accepts


def make_word_events(pairs):
    return [Event(time - 0.2, time, label, 1) for time, label in pairs]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(0.99, "low")], (0, 0, 0, 1)),
        ([(2.49, "low")], (1, 0, 0, 0)),
        ([(2.51, "low")], (0, 0, 0, 1)),
        ([(1.2, "low"), (1.6, "low"), (2, "low")], (1, 1, 0, 1)),
        ([(1.2, "high"), (1.3, "low")], (1, 0, 1, 0)),
        ([(4.65, "low")], (1, 0, 0, 0)),
        ([(4.9, "low")], (0, 0, 0, 1)),
        ([(4.4, "low"), (4.65, "low")], (1, 0, 0, 1)),
    ],
)
def test_word_event_outcomes(pairs, expected):
    assert count_outcomes(match_events(WORD_MODEL, make_word_events(pairs), LABELS)) == expected


def test_frame_event_hits_one_label_that_it_overlaps():
    matching = match_events(FRAME_MODEL, [Event(0, 6, "low", 1)], LABELS)
    assert count_outcomes(matching) == (1, 0, 0, 0)


def test_late_events_match_dense_labels_in_order():
    labels = [Annotation(0.15 * index, 0.15 * index + 0.1, "low") for index in range(9)]
    detections = make_word_events((label.end + 0.08, "low") for label in labels)
    assert match_events(WORD_MODEL, detections, labels).latencies == pytest.approx([0.08] * 9)


@given(
    st.lists(st.tuples(st.integers(0, 80), st.sampled_from(["low", "high"]))),
    st.lists(st.tuples(st.integers(0, 80), st.integers(1, 20), st.sampled_from(["low", "_x"]))),
)
def test_outcomes_partition_events_and_negative_time_complements_labels(pairs, intervals):
    labels = [
        Annotation(start / 10, (start + length) / 10, name) for start, length, name in intervals
    ]
    detections = make_word_events((time / 10, name) for time, name in sorted(pairs))
    assert sum(count_outcomes(match_events(WORD_MODEL, detections, labels))) == len(pairs)
    covered = {start + i for start, size, name in intervals if name == "low" for i in range(size)}
    assert compute_negative_seconds(WORD_MODEL, labels, 10) == pytest.approx(10 - len(covered) / 10)
