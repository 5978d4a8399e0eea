import numpy as np

from kshw.learn.evolution import evolve_genome
from kshw.learn.ks.kernels import KERNEL_SIZE, sample_kernel


def test_random_kernels_are_within_bounds_and_mostly_edge_detectors():
    rng = np.random.default_rng(0)
    tables = np.array([sample_kernel(rng).table for _ in range(500)])
    assert (tables[..., :2].min(), tables[..., :2].max()) == (0, KERNEL_SIZE - 1)
    assert tables[:, 0, 2].all()
    assert np.mean(tables[..., 2].sum(axis=1) == 0) > 0.7


def test_evolution_finds_a_kernel_that_random_search_would_not():
    expected = {(0, 0, 1), (1, 2, -1), (2, 4, 1), (4, 1, -1), (3, 3, 1)}

    def compute_fitness(kernel):
        return -len(expected ^ set(kernel.terms))

    best = evolve_genome(sample_kernel, compute_fitness, 6000, np.random.default_rng(0))
    assert set(best.terms) == expected
