"""An island-model evolutionary search for the structure of formulas."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Protocol, Self

import numpy as np
from joblib import Parallel, delayed

ISLAND_COUNT = 2
"""Independent populations, evolved in parallel threads."""
RANDOM_TRIAL_FRACTION = 0.2
SURVIVOR_COUNT = 3
OFFSPRING_COUNT = 8


class Genome(Hashable, Protocol):
    def mutate(self, rng: np.random.Generator) -> Self: ...

    def cross_over(self, other: Self, rng: np.random.Generator) -> Self: ...


def evolve_genome[G: Genome](
    sample_genome: Callable[[np.random.Generator], G],
    fitness: Callable[[G], float],
    trials: int,
    rng: np.random.Generator,
) -> G:
    """The fittest of about `trials` genomes: random ones from `sample_genome`, and offspring.

    Each island has its own random generator, so the result does not depend on the core count.
    """
    fitness = cache(fitness)
    evolve_island = delayed(_evolve_island)
    island_bests = Parallel(n_jobs=-1, prefer="threads")(
        evolve_island(sample_genome, fitness, trials // ISLAND_COUNT, island)
        for island in rng.spawn(ISLAND_COUNT)
    )
    return max(island_bests, key=fitness)


def _evolve_island[G: Genome](
    sample_genome: Callable[[np.random.Generator], G],
    fitness: Callable[[G], float],
    trials: int,
    rng: np.random.Generator,
) -> G:
    def select_survivors(genomes: list[G]) -> list[G]:
        return sorted(dict.fromkeys(genomes), key=fitness, reverse=True)[:SURVIVOR_COUNT]

    def make_offspring(parents: list[G]) -> G:
        first, second = rng.integers(len(parents), size=2)
        # Binary tournament selection: `parents` is sorted by descending fitness.
        parent = parents[min(first, second)]
        if first != second and rng.random() < 0.2:
            return parent.cross_over(parents[max(first, second)], rng)
        return parent.mutate(rng)

    initial_count = int(RANDOM_TRIAL_FRACTION * trials) + 1
    population = select_survivors([sample_genome(rng) for _ in range(initial_count)])
    for _ in range((trials - initial_count) // OFFSPRING_COUNT):
        population = select_survivors(
            population + [make_offspring(population) for _ in range(OFFSPRING_COUNT)]
        )
    return population[0]
