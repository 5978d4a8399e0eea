import random
from dataclasses import replace

import pytest

from kshw.algebra.networks import (
    bitonic_network,
    odd_even_network,
    selection_network,
    selection_networks,
    sorting_network,
)
from kshw.errors import InputError

BEST_SIZES = (0, 1, 3, 5, 9, 12, 16, 19, 25, 29, 35, 39, 45, 51, 56, 60)
BEST_DEPTHS = (0, 1, 3, 3, 5, 5, 6, 6, 7, 7, 8, 8, 9, 9, 9, 9)
SIZES_AT_BEST_DEPTH = (0, 1, 3, 5, 9, 12, 16, 19, 25, 31, 35, 40, 46, 52, 57, 61)
BEST_MEDIANS = {3: 3, 5: 7, 7: 13, 9: 19, 11: 25, 13: 32, 15: 41, 16: 46, 25: 85}


def apply_network(network, values):
    wires = list(values)
    for low, high in network.comparators:
        wires[low], wires[high] = sorted((wires[low], wires[high]))
    return wires


@pytest.mark.parametrize("inputs", range(1, 21))
def test_sorters_pass_zero_one_check(inputs):
    for build in (odd_even_network, bitonic_network, sorting_network):
        assert build(inputs).is_correct()
    assert sorting_network(inputs, shallowest=True).is_correct()


@pytest.mark.parametrize("inputs", range(1, 18))
def test_selection_networks_pass_zero_one_check(inputs):
    for rank in range(inputs):
        assert all(network.is_correct() for network in selection_networks(inputs, rank))


def test_zero_one_check_detects_missing_comparator():
    for network in (sorting_network(9), selection_network(9, 4)):
        for index in range(network.size):
            remaining = network.comparators[:index] + network.comparators[index + 1 :]
            assert not replace(network, comparators=remaining).is_correct()


def test_sorters_match_best_known_size_and_depth():
    shallowest = [sorting_network(inputs, shallowest=True) for inputs in range(1, 17)]
    assert tuple(sorting_network(inputs).size for inputs in range(1, 17)) == BEST_SIZES
    assert tuple(network.depth for network in shallowest) == BEST_DEPTHS
    assert tuple(network.size for network in shallowest) == SIZES_AT_BEST_DEPTH


@pytest.mark.parametrize(("inputs", "size"), BEST_MEDIANS.items())
def test_medians_match_best_known_size(inputs, size):
    network = selection_network(inputs, (inputs - 1) // 2)
    assert network.size <= size + (inputs % 2 == 0)  # one more orders the two middle values
    assert network.is_correct()


def test_batcher_networks_match_textbook_sizes():
    assert (odd_even_network(16).size, odd_even_network(16).depth) == (63, 10)
    assert (bitonic_network(16).size, bitonic_network(16).depth) == (80, 10)


@pytest.mark.parametrize("inputs", [2, 7, 16, 100])
def test_min_and_max_prune_to_half_comparator_trees(inputs):
    assert selection_network(inputs, 0).gates == inputs - 1
    assert selection_network(inputs, inputs - 1).gates == inputs - 1


@pytest.mark.parametrize("inputs", [33, 100, 257, 1024])
def test_large_networks_sort_random_permutations(inputs):
    values = random.Random(inputs).sample(range(inputs), inputs)
    for build in (odd_even_network, bitonic_network, sorting_network):
        assert apply_network(build(inputs), values) == sorted(values)
    rank = inputs // 3
    assert apply_network(selection_network(inputs, rank), values)[rank] == rank


@pytest.mark.parametrize(("inputs", "rank"), [(0, 0), (5, 5), (5, -1), (10**6, 0)])
def test_selection_network_rejects_invalid_arguments(inputs, rank):
    with pytest.raises(InputError):
        selection_network(inputs, rank)
