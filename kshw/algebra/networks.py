"""Comparator networks that sort, or that select the value of one rank."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import zip_longest

from kshw.algebra.published_networks import MEDIANS, SORTERS
from kshw.errors import InputError

MAX_INPUTS = 4096
MAX_CHECKED_INPUTS = 25
"""The 0-1 check evaluates `2**inputs` vectors."""

Comparator = tuple[int, int]
"""A pair of wire indices: the first receives the minimum, the second the maximum."""


@dataclass(frozen=True)
class Network:
    """An ordered sequence of comparators on `inputs` wires.

    At the output, each wire `r` in `ranks` holds the value of rank `r`; rank 0 is the minimum.
    """

    inputs: int
    comparators: tuple[Comparator, ...]
    ranks: range

    @property
    def size(self) -> int:
        return len(self.comparators)

    @cached_property
    def depth(self) -> int:
        wire_depths = [0] * self.inputs
        for low, high in self.comparators:
            wire_depths[low] = wire_depths[high] = max(wire_depths[low], wire_depths[high]) + 1
        return max(wire_depths)

    @cached_property
    def used_outputs(self) -> tuple[tuple[bool, bool], ...]:
        """For each comparator, whether its minimum and its maximum reach a wire in `ranks`."""
        live = set(self.ranks)
        used = []
        for low, high in reversed(self.comparators):
            used.append((low in live, high in live))
            if any(used[-1]):
                live.update((low, high))
        return tuple(reversed(used))

    @property
    def gates(self) -> int:
        """The number of two-input minima and maxima. A half-comparator counts as one."""
        return sum(map(sum, self.used_outputs))

    def pruned(self, rank: int) -> Network:
        """The comparators that `rank` depends on."""
        unpruned = Network(self.inputs, self.comparators, range(rank, rank + 1))
        pairs = zip(self.comparators, unpruned.used_outputs, strict=True)
        return Network(
            self.inputs, tuple(pair for pair, used in pairs if any(used)), unpruned.ranks
        )

    def reverse_wires(self) -> Network:
        """The dual network, with wire order reversed: rank r becomes rank `inputs - 1 - r`."""
        last_wire = self.inputs - 1
        comparators = tuple((last_wire - high, last_wire - low) for low, high in self.comparators)
        return Network(
            self.inputs,
            comparators,
            range(last_wire - self.ranks[-1], last_wire - self.ranks[0] + 1),
        )

    def is_correct(self) -> bool:
        """Check all 0-1 input vectors, which by the 0-1 principle covers all inputs."""
        if self.inputs > MAX_CHECKED_INPUTS:
            raise InputError(
                f"the 0-1 check requires inputs <= {MAX_CHECKED_INPUTS}, got {self.inputs}"
            )
        # Each wire is a truth table: bit v of it is the wire's value for input vector v.
        wires: list[int] = []
        for vector_count in (1 << index for index in range(self.inputs)):
            wires = [table | table << vector_count for table in wires] + [
                ((1 << vector_count) - 1) << vector_count
            ]
        sorted_tables: list[int] = []
        for table in wires:
            sorted_tables = [
                below | (table & above)
                for below, above in zip([0, *sorted_tables], [*sorted_tables, -1], strict=True)
            ]
        for low, high in self.comparators:
            wires[low], wires[high] = wires[low] & wires[high], wires[low] | wires[high]
        return all(wires[rank] == sorted_tables[rank] for rank in self.ranks)


@cache
def odd_even_network(inputs: int) -> Network:
    """Batcher's odd-even merge sort."""
    return _merge_halves(inputs, odd_even_network)


def bitonic_network(inputs: int) -> Network:
    """Batcher's bitonic sort, extended to any number of inputs."""
    _check_inputs(inputs)

    def sort_wires(wires: range) -> Iterator[Comparator]:
        if len(wires) > 1:
            middle = len(wires) // 2
            yield from ((high, low) for low, high in sort_wires(wires[:middle]))
            yield from sort_wires(wires[middle:])
            yield from merge_wires(wires)

    def merge_wires(wires: range) -> Iterator[Comparator]:
        if len(wires) > 1:
            distance = 1 << (len(wires) - 1).bit_length() - 1
            yield from zip(wires, wires[distance:], strict=False)
            yield from merge_wires(wires[:distance])
            yield from merge_wires(wires[distance:])

    return Network(inputs, tuple(sort_wires(range(inputs))), range(inputs))


@cache
def sorting_network(inputs: int, shallowest: bool = False) -> Network:
    """A sorter of the best known size, or depth, up to 16 inputs. Larger ones merge those."""
    candidates = [_merge_halves(inputs, lambda half: sorting_network(half, shallowest))]
    for wires, comparators in map(_parse_network, SORTERS):
        if inputs <= wires:
            # Treat surplus wires as +infinity: their comparators never swap and can be dropped.
            retained = tuple(pair for pair in comparators if max(pair) < inputs)
            candidates.append(Network(inputs, retained, range(inputs)))
    if shallowest:
        return min(candidates, key=lambda network: (network.depth, network.size))
    return min(candidates, key=lambda network: (network.size, network.depth))


@cache
def selection_network(inputs: int, rank: int) -> Network:
    """The candidate of `selection_networks` with the fewest gates."""
    return min(selection_networks(inputs, rank), key=lambda network: (network.gates, network.depth))


def selection_networks(inputs: int, rank: int) -> list[Network]:
    """The known sorters and median networks that select `rank`, each pruned to that output."""
    candidates = [
        sorting_network(inputs),
        sorting_network(inputs, shallowest=True),
        odd_even_network(inputs),
    ]
    if rank not in range(inputs):
        raise InputError(f"rank must be in [0, {inputs - 1}], got {rank}")
    middle = range((inputs - 1) // 2, inputs // 2 + 1)
    for wires, comparators in map(_parse_network, MEDIANS):
        if wires == inputs and rank in middle:
            middle_comparators = ((middle[0], middle[1]),) if len(middle) == 2 else ()
            candidates.append(Network(inputs, comparators + middle_comparators, middle))
    return [
        form.pruned(rank) for network in candidates for form in (network, network.reverse_wires())
    ]


def _check_inputs(inputs: int) -> None:
    if not 1 <= inputs <= MAX_INPUTS:
        raise InputError(f"inputs must be in [1, {MAX_INPUTS}], got {inputs}")


@cache
def _parse_network(text: str) -> tuple[int, tuple[Comparator, ...]]:
    comparators = tuple((int(pair[0], 36), int(pair[1], 36)) for pair in text.split())
    return max(map(max, comparators)) + 1, comparators


def _merge_halves(inputs: int, sorter: Callable[[int], Network]) -> Network:
    """Sort each half with `sorter`, and merge the two."""
    _check_inputs(inputs)
    if inputs == 1:
        return Network(1, (), range(1))
    runs = range(inputs // 2), range(inputs // 2, inputs)
    comparators = [pair for run in runs for pair in _map_wires(sorter(len(run)).comparators, run)]
    order = _merge_odd_even(*runs, comparators)
    # Input order is arbitrary, so each wire can be relabelled with its output rank.
    rank_of_wire = sorted(range(inputs), key=order.__getitem__)
    return Network(inputs, _map_wires(comparators, rank_of_wire), range(inputs))


def _map_wires(comparators: Iterable[Comparator], wires: Sequence[int]) -> tuple[Comparator, ...]:
    return tuple((wires[low], wires[high]) for low, high in comparators)


def _merge_odd_even(a: Sequence[int], b: Sequence[int], comparators: list[Comparator]) -> list[int]:
    """Add the comparators that merge two ascending runs, and return the wires in rank order."""
    if len(a) == len(b) == 1:
        comparators.append((a[0], b[0]))
    if len(a) * len(b) <= 1:
        return [*a, *b]
    evens = _merge_odd_even(a[::2], b[::2], comparators)
    odds = _merge_odd_even(a[1::2], b[1::2], comparators)
    comparators.extend(zip(odds, evens[1:], strict=False))
    return [wire for pair in zip_longest(evens, odds) for wire in pair if wire is not None]
