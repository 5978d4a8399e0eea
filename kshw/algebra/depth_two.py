"""Quantiles as two layers of n-ary minima and maxima, as in the KS-algebra paper."""

import math
from itertools import combinations

from kshw.algebra.expr import Expr, Kind, get_quantile_rank, maximum, minimum
from kshw.errors import InputError

MAX_GATES = 1024


def depth_two(quantile: Expr) -> Expr:
    """Rewrite a quantile with depth two. The gate count is a binomial coefficient.

    The value of rank r among n is the minimum of the maxima of all (r + 1)-subsets, and the maximum
    of the minima of all (n - r)-subsets. Returns the form with fewer gates.
    """
    if quantile.kind is not Kind.QUANTILE:
        raise InputError(f"depth_two requires a quantile or median, got {quantile.kind.value}")
    input_count, target_rank = len(quantile.args), get_quantile_rank(quantile)
    forms = (target_rank + 1, minimum, maximum), (input_count - target_rank, maximum, minimum)
    subset_size, outer, inner = min(forms, key=lambda form: math.comb(input_count, form[0]))
    if subset_size == input_count:
        return inner(quantile.args)
    if math.comb(input_count, subset_size) > MAX_GATES:
        raise InputError(f"the depth-two form of this quantile has more than {MAX_GATES} gates")
    return outer(inner(group) for group in combinations(quantile.args, subset_size))
