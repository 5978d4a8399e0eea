import jax
import numpy as np
import optax
import pytest

from kshw.learn.neural import losses


def compute_word_gradients(starts, ends, targets, logit=-4.0):
    """The gradient for two classes and 40 steps of constant logits."""
    targets = np.array(targets, np.int32)
    bag_ids = losses.assign_word_bags(np.array(starts), np.array(ends), targets, 40, 2)
    logits = np.full((40, 2), logit, np.float32)
    labels = losses.Labels(bag_ids, targets)
    return np.asarray(jax.grad(losses.compute_loss)(logits, labels, losses.WORD_LOSS))


def test_word_loss_raises_a_logit_only_late_in_its_word():
    gradients = compute_word_gradients([4, 24], [12, 32], [0, 2])
    assert np.flatnonzero(gradients[:, 0] < 0).tolist() == list(range(8, 15))
    assert (gradients[:8, 0] > 0).all()
    assert (gradients[24:] > 0).all()


@pytest.mark.parametrize(("next_target", "first_negative_step"), [(0, 14), (1, 19)])
def test_release_time_ends_at_a_word_of_the_same_class(next_target, first_negative_step):
    gradients = compute_word_gradients([4, 13], [12, 29], [0, next_target])
    assert 8 + np.argmax(gradients[8:, 0] > 0) == first_negative_step


def test_extreme_logits_keep_a_finite_corrective_gradient():
    assert (compute_word_gradients([4], [12], [0], logit=-500)[8:15, 0] < -0.1).all()
    gradients = compute_word_gradients([4], [12], [2], logit=500)
    assert np.isfinite(gradients).all()
    assert (gradients > 0).all()


def test_frame_loss_equals_softmax_cross_entropy_with_a_background_class(monkeypatch):
    monkeypatch.setattr(losses, "LABEL_SMOOTHING", 0)
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(0, 3, (50, 4)), rng.integers(0, 5, 50, np.int32)
    labels = losses.Labels(losses.assign_frame_bags(targets, 4), targets)
    padded = np.pad(logits, ((0, 0), (0, 1)))
    expected = optax.softmax_cross_entropy_with_integer_labels(padded, targets).sum()
    actual = losses.compute_loss(jax.numpy.asarray(logits), labels, losses.FRAME_LOSS)
    assert float(actual) == pytest.approx(float(expected), rel=1e-5)


def test_word_error_rate_adds_confusions_and_inversions():
    logits = np.zeros((40, 2))
    logits[[4, 14, 24], [0, 0, 1]] = 5, 1, 3
    starts = np.array([0, 10, 20])
    assert losses.compute_word_error_rate(logits, starts, starts + 5, np.array([0, 1, 2])) == 1
