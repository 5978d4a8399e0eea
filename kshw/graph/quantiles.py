"""Selection of comparator networks for quantiles."""

from collections.abc import Collection
from functools import cache

from kshw.algebra.networks import Network, selection_network, sorting_network

MAX_SEPARATE_NETWORKS = 3
"""With more ranks than this, one shared sorter is always used."""


def select_quantile_networks(inputs: int, ranks: Collection[int]) -> dict[int, Network]:
    """A network for each of `ranks` over the same inputs, minimizing the total gate count.

    Per-rank selection networks may share few gates, whereas the outputs of one sorter share many.
    """
    return _select_networks(inputs, tuple(sorted(ranks)))


@cache
def _select_networks(inputs: int, ranks: tuple[int, ...]) -> dict[int, Network]:
    if len(ranks) == 1:
        return {ranks[0]: selection_network(inputs, ranks[0])}
    shared = dict.fromkeys(ranks, sorting_network(inputs))
    if len(ranks) > MAX_SEPARATE_NETWORKS:
        return shared
    return min(shared, {rank: selection_network(inputs, rank) for rank in ranks}, key=_count_gates)


def _count_gates(networks: dict[int, Network]) -> int:
    """The number of distinct min and max gates that the selected ranks depend on."""
    gates: dict[tuple[int, frozenset[int]], int] = {}
    for rank, unpruned in networks.items():
        network = unpruned.pruned(rank)
        wires = [~wire for wire in range(network.inputs)]
        for pair, halves in zip(network.comparators, network.used_outputs, strict=True):
            operands = frozenset(wires[wire] for wire in pair)
            for side, wire in enumerate(pair):
                if halves[side]:
                    wires[wire] = gates.setdefault((side, operands), len(gates))
    return len(gates)
