"""The KS trainer as a scikit-learn classifier."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from kshw.data.audio import FULL_SCALE, to_samples
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.errors import InputError
from kshw.evaluation.classification import classify_examples
from kshw.learn.training import train


class KSClassifier(ClassifierMixin, BaseEstimator):
    """Trains a KS model, and predicts with its bit-exact integer arithmetic, like `kshw eval`.

    `X` has shape (samples, bins) and holds log spectra. With `audio_rate` in Hz, it is a sequence
    of mono clips of any length, as floats in [-1, 1] or as int16. The other parameters are those of
    `Settings`. After `fit`, `model_` can be saved and built.
    """

    def __init__(
        self,
        *,
        audio_rate: int | None = None,
        terms: int | None = None,
        max_bytes: int | None = None,
        effort: float = 1.0,
        invariant: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.audio_rate = audio_rate
        self.terms = terms
        self.max_bytes = max_bytes
        self.effort = effort
        self.invariant = invariant
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, speakers: ArrayLike | None = None) -> Self:
        """Train on all of `X`. With `speakers`, one per sample, validation is split by speaker."""
        if self.audio_rate:
            y = column_or_1d(y, warn=True)
        else:
            X, y = validate_data(self, X, y, dtype=np.float64)
        check_consistent_length(X, y, speakers)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y must contain at least two classes, got one class")
        seed = self.random_state
        self.model_ = train(
            self._make_dataset(X, targets, speakers),
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31),
            terms=self.terms,
            max_bytes=self.max_bytes,
            effort=self.effort,
            invariant=self.invariant,
            holdout=False,
        )
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Scores of shape (samples, classes); for two classes, `score[1] - score[0]`."""
        scores = self._compute_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray:
        """The top-1 class of each sample, ignoring the model's threshold."""
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # On non-spectral data, volume invariance may discard the informative component.
        tags.classifier_tags.poor_score = self.invariant
        return tags

    def _compute_scores(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        if not self.audio_rate:
            X = validate_data(self, X, dtype=np.float64, reset=False)
        return classify_examples(self.model_, self._make_dataset(X)).scores

    def _make_dataset(
        self, X: Any, targets: NDArray[np.intp] | None = None, speakers: ArrayLike | None = None
    ) -> Dataset:
        names = tuple(map(str, self.classes_))
        speaker_names = None if speakers is None else column_or_1d(speakers).astype(str)
        examples = tuple(
            Example.from_recording(
                names[0 if targets is None else targets[index]],
                _convert_clip(row) if self.audio_rate else row[None],
                f"row {index} of X",
                None if speaker_names is None else speaker_names[index],
            )
            for index, row in enumerate(X)
        )
        return Dataset(Path("X"), examples, names, self.audio_rate)


def _convert_clip(clip: ArrayLike) -> NDArray[np.int16]:
    samples = check_array(clip, ensure_2d=False)
    if samples.ndim != 1 or not (samples.dtype == np.int16 or samples.dtype.kind == "f"):
        raise InputError(
            "each clip must be one channel of float or int16 samples, "
            f"got shape {samples.shape} and dtype {samples.dtype}"
        )
    return samples if samples.dtype == np.int16 else to_samples(samples * FULL_SCALE)
