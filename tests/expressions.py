"""Seeded random expressions and inputs."""

from fractions import Fraction

import numpy as np

from kshw import algebra as ks

FRAME_OPERATORS = ("min", "max", "mean", "A", "quantile", "difference", "dot", "divide", "select")
DELAYS = ("delay", "last")
TIME_OPERATORS = (*DELAYS, "every", "running")


def make_random_expressions(seed, bins, *, operators=FRAME_OPERATORS, size=8, count=2):
    """Generate `count` expressions over a shared pool of `size` random operators."""
    rng = np.random.default_rng(seed)
    pool = [ks.s[int(k)] for k in rng.integers(bins, size=3)]

    def choose_option(options):
        return options[rng.integers(len(options))]

    def sample_operand():
        if rng.random() < 0.1:
            return choose_option([ks.ZERO, ks.constant(round(rng.normal(), 2))])
        return choose_option(pool[-3:] if rng.random() < 0.6 else pool)

    def sample_operands():
        start = int(rng.integers(bins - 1))
        bin_range = ks.s[start : int(rng.integers(start + 2, min(start + 9, bins) + 1))]
        operands = [sample_operand() for _ in range(rng.integers(2, 5))]
        return choose_option([bin_range, bin_range, operands, operands, [*bin_range, operands[0]]])

    def sample_dot():
        args = sample_operands()
        limit = choose_option([1, 3, 100])
        return ks.dot(rng.integers(-limit, limit + 1, len(args)).tolist(), args)

    generators = {
        "min": lambda: ks.minimum(sample_operands()),
        "max": lambda: ks.maximum(sample_operands()),
        "mean": lambda: ks.mean(sample_operands()),
        "A": lambda: ks.A(choose_option([1, 2, 2, -2, 0.3, -7.5]), sample_operands()),
        "quantile": lambda: ks.quantile(Fraction(int(rng.integers(7)), 6), sample_operands()),
        "difference": lambda: sample_operand() - sample_operand(),
        "dot": sample_dot,
        "divide": lambda: sample_operand() / choose_option([2, 3, 16, 100]),
        "select": lambda: ks.select(
            sample_operand() - sample_operand(), sample_operand(), sample_operand()
        ),
        "delay": lambda: sample_operand() - ks.delay(int(rng.integers(1, 4)), sample_operand()),
        "last": lambda: choose_option([ks.maximum, ks.mean])(
            ks.last(int(rng.integers(2, 6)), sample_operand())
        ),
        "every": lambda: ks.every(choose_option([2, 2, 3]), sample_operand()),
        "running": lambda: choose_option([ks.running_min, ks.running_max])(
            sample_operand() - sample_operand(), sample_operand()
        ),
    }
    pool.extend(generators[choose_option(operators)]() for _ in range(size))
    # Add otherwise unused operators to the first output, so that each affects a result.
    unused = [
        node
        for node in pool[3:-count]
        if node not in ks.analysis.list_subexpressions(*pool[-count:])
    ]
    return [ks.dot([1] * (len(unused) + 1), pool[-1], unused), *pool[-count:-1]]


def make_random_frames(seed, source, count):
    """Generate (count, bins) frames: uniform, clustered, or at the limits of the input range."""
    rng = np.random.default_rng(seed)
    low, high = source.value_range
    shape = (count, source.size)
    uniform = rng.integers(low, high + 1, shape)
    clustered = np.clip(uniform[:, :1] + rng.integers(-40, 41, shape), low, high)
    saturated = rng.choice([low, high], shape)
    return np.choose(rng.choice([0, 1, 1, 2], (count, 1)), [uniform, clustered, saturated])
