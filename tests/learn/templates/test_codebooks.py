import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.cluster import KMeans

from kshw.errors import InputError
from kshw.learn.settings import ALLOWED_VALUES
from kshw.learn.templates import distortions
from kshw.learn.templates.codebooks import DESIGNS, modified_lbg
from kshw.learn.templates.distortions import CITY_BLOCK, ITAKURA_SAITO, SQUARED_EUCLIDEAN


def make_blobs(seed, count=12):
    """Positive vectors, in clusters of unequal sizes."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(10, 60, (count, 3))
    return np.concatenate([rng.normal(c, 1, (rng.integers(10, 80), 3)) for c in centres])


VECTORS = make_blobs(0)
MEASURES = {
    "euclidean": SQUARED_EUCLIDEAN,
    "city-block": CITY_BLOCK,
    "minkowski": distortions.minkowski(3),
    "weighted": distortions.weighted_cepstral(VECTORS),
    "mahalanobis": distortions.mahalanobis(VECTORS),
    "itakura-saito": ITAKURA_SAITO,
}
DEFINITIONS = {
    "euclidean": lambda x, c: ((x - c) ** 2).sum(),
    "city-block": lambda x, c: np.abs(x - c).sum(),
    "minkowski": lambda x, c: (np.abs(x - c) ** 3).sum(),
    "weighted": lambda x, c: ((x - c) ** 2 / VECTORS.var(axis=0)).sum(),
    "mahalanobis": lambda x, c: mahalanobis(x, c, np.linalg.inv(np.cov(VECTORS.T, ddof=0))) ** 2,
    "itakura-saito": lambda x, c: (x / c - np.log(x / c) - 1).sum(),
}


@pytest.mark.parametrize("name", MEASURES)
def test_distortion_matches_definition(name):
    vectors, codewords = VECTORS[:4], VECTORS[-3:]
    expected = [[DEFINITIONS[name](x, c) for c in codewords] for x in vectors]
    np.testing.assert_allclose(MEASURES[name].pairwise(vectors, codewords), expected)


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_centroid_minimizes_distortion(measure):
    centroid = measure.centroid(VECTORS)
    perturbed = centroid + np.random.default_rng(0).normal(0, 0.3, (50, 3))
    totals = measure.pairwise(VECTORS, np.vstack([centroid, perturbed])).sum(axis=0)
    assert totals[0] <= totals[1:].min() + 1e-6


@pytest.mark.parametrize("design", ALLOWED_VALUES["design"])
@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_distortion_decreases_with_codebook_size(design, measure):
    sizes, rng = (1, 3, 13), np.random.default_rng(0)
    codebooks = [DESIGNS[design](VECTORS, size, rng, measure) for size in sizes]
    assert tuple(map(len, codebooks)) == sizes
    one, three, many = (measure.average(VECTORS, codebook) for codebook in codebooks)
    assert one > three > many


@pytest.mark.parametrize("seed", range(4))
def test_modified_lbg_matches_multi_start_sklearn(seed):
    vectors = make_blobs(seed)
    codebook = modified_lbg(vectors, 12, np.random.default_rng(0))
    best = KMeans(12, n_init=10, random_state=0).fit(vectors).inertia_ / len(vectors)
    assert SQUARED_EUCLIDEAN.average(vectors, codebook) <= 1.02 * best


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_identical_vectors_give_full_size_codebook(design):
    codebook = design(np.full((9, 2), 0.1), 4, np.random.default_rng(0))
    np.testing.assert_allclose(codebook, np.full((4, 2), 0.1))


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_codebook_larger_than_data_is_rejected(design):
    with pytest.raises(InputError, match=r"size must be in \[1, 3\].*got 4"):
        design(VECTORS[:3], 4, np.random.default_rng(0))


def test_itakura_saito_rejects_non_positive_input():
    with pytest.raises(InputError, match="power spectra"):
        ITAKURA_SAITO.pairwise(-VECTORS, VECTORS)
