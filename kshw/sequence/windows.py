"""Where to cut an utterance that is too long for one chart."""

import logging
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache

from kshw.golden.segmenter import Symbol
from kshw.sequence.chart import Chart
from kshw.sequence.expansion import PHRASE_COST
from kshw.sequence.network import Network
from kshw.sequence.parses import StepsToSeconds, build_trees

WINDOW_SYMBOLS = 1024
"""The maximum that one chart spans, and so the maximum length of a phrase."""
MAX_CUT_INDEX = WINDOW_SYMBOLS * 3 // 4
"""Later symbols may still change the parse of the last quarter of a window."""

logger = logging.getLogger(__name__)


def find_word_cut(word_starts: Iterable[int]) -> int:
    """The symbol index at which to split a phrase that fills a window."""
    return max((i for i in word_starts if 0 < i <= MAX_CUT_INDEX), default=MAX_CUT_INDEX)


def find_cut(
    network: Network, symbols: Sequence[Symbol], labels: Sequence[str], to_seconds: StepsToSeconds
) -> int:
    """The index at which to cut a full window: between phrases, or failing that between words.

    Logs a warning if no cut preserves the best path, which may end inside a phrase.
    """
    chart = Chart(network, symbols)
    [(_, actions)] = chart.get_parses()
    trees = build_trees(actions, symbols, labels)
    starts = {symbol.start: index for index, symbol in enumerate(symbols)}
    stops = {symbol.stop: index + 1 for index, symbol in enumerate(symbols)}

    @cache
    def compute_added_cost(index: int) -> int:
        return chart.start_costs[index] + Chart(network, symbols[index:]).min_cost - chart.min_cost

    interior = {i for tree in trees for i in range(starts[tree.start] + 1, stops[tree.stop])}
    boundaries = [index for index in range(1, MAX_CUT_INDEX + 1) if index not in interior]
    if boundaries and compute_added_cost(boundaries[-1]) > 0:
        # The later ones lie inside a phrase that is not complete yet.
        del boundaries[bisect_left(boundaries, True, key=lambda i: compute_added_cost(i) > 0) :]
    if boundaries:
        return boundaries[-1]

    if len(trees) > 1 and starts[trees[0].start] == 0:
        cut = starts[trees[1].start]
    else:
        cut = find_word_cut(starts[word.start] for tree in trees for word in tree.iter_words())
    if compute_added_cost(cut) > PHRASE_COST:
        logger.warning(
            "kshw: warning: a phrase from %.2f s exceeds the limit of %d symbols, and may be lost",
            to_seconds(symbols[0].start, symbols[0].stop)[0],
            WINDOW_SYMBOLS,
        )
    return cut
