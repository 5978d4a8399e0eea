import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from kshw.learn.estimator import KSClassifier
from kshw.model import load_model
from tests.data.synthetic import RATE, generate_chirp_dataset


@parametrize_with_checks([KSClassifier(terms=3, effort=0.02, invariant=False)])
def test_sklearn_conventions(estimator, check):
    check(estimator)


def test_cross_validation_on_spectra_is_gain_invariant():
    rng = np.random.default_rng(0)
    peaks = rng.integers(3, size=90)
    spectra = rng.normal(0, 0.3, (90, 12)) + rng.normal(0, 2, (90, 1))
    spectra[np.arange(90), 4 * peaks] += 3
    labels = np.array(["low", "mid", "high"])[peaks]
    assert cross_val_score(KSClassifier(terms=4, effort=0.3), spectra, labels, cv=3).min() > 0.95


@pytest.mark.slow
def test_variable_length_clips_train_saveable_model(tmp_path):
    train_set, test_set = (
        generate_chirp_dataset(8).examples,
        generate_chirp_dataset(4, seed=1).examples,
    )
    fitted = KSClassifier(audio_rate=RATE, effort=0.1).fit(
        [example.samples / 32768 for example in train_set],
        [example.label for example in train_set],
        speakers=np.arange(len(train_set)) // 3,
    )
    assert (
        fitted.score(
            [example.samples for example in test_set], [example.label for example in test_set]
        )
        == 1
    )
    fitted.model_.save(tmp_path / "m.toml")
    assert load_model(tmp_path / "m.toml").classes == ("down", "flat", "up")


@pytest.mark.parametrize("clip", [np.zeros((400, 2)), np.zeros(400, np.int32), [np.nan] * 400])
def test_ambiguous_clips_are_rejected(clip):
    with pytest.raises(ValueError, match=r"one channel|NaN"):
        KSClassifier(audio_rate=RATE).fit([clip, clip], ["a", "b"])
