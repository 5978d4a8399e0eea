"""Near-duplicate detection: examples that are copies of one recording.

A copy may differ in gain, polarity, codec, sample rate, padding and trimming. Candidate pairs come
from a locality-sensitive search over spectral fingerprints, in O(n log n) time. Each candidate is
then verified on the aligned waveforms, so separate recordings of one word or tone stay distinct.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import Example

MAX_COMPARED_SECONDS = 5
"""Only this much of an example is compared, from its first nonzero sample."""
FINGERPRINT_BITS = 512
NARROWBAND_HZ = 3600
"""The bandwidth that survives resampling through 8 kHz."""
WIDEBAND_RANGE_DB = 50
MAX_DICE_DISTANCE = 0.35
"""Between candidate fingerprints: differing bits over set bits. Unrelated clips are near 0.5."""
HASH_TABLE_COUNT = 64
SORTED_NEIGHBOR_COUNT = 3
MAX_FAILED_VERIFICATIONS = 2
"""An example proposes no further candidates after this many were distinct from it."""
FRAME_SIZE = 128
NOISE_FLOOR_LSB = 1.5
"""The RMS level below which a time-frequency bin may be quantization noise."""
MIN_SHARED_ENERGY = 0.5
MIN_CORRELATION = 0.8
MIN_PHASE_COHERENCE = 0.5
MIN_VECTOR_SIZE = 8
"""Shorter feature vectors can coincide without being copies."""
VECTOR_TOLERANCE = 0.01

_fingerprint_cache: WeakKeyDictionary[Example, bytes] = WeakKeyDictionary()


class DisjointSets:
    """Union-find over the integers in [0, `size`)."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def find_root(self, item: int) -> int:
        while (parent := self._parents[item]) != item:
            self._parents[item] = self._parents[parent]
            item = parent
        return item

    def merge_sets(self, first: int, second: int) -> None:
        low, high = sorted((self.find_root(first), self.find_root(second)))
        self._parents[high] = low

    def list_roots(self) -> NDArray[np.intp]:
        """The lowest member of each item's set."""
        return np.array([self.find_root(item) for item in range(len(self._parents))], np.intp)


def find_duplicates(dataset: Dataset) -> NDArray[np.intp]:
    """For each example, the index of the first example that is a copy of it (or its own index).

    Labels are ignored. Feature vectors are copies if they differ by a constant, as a gain gives.
    """
    examples, rate = dataset.examples, dataset.rate
    if len(examples) < 2 or (not rate and dataset.spectra.shape[1] < MIN_VECTOR_SIZE):
        return np.arange(len(examples))
    if not rate:
        vectors = dataset.spectra
        shape = (vectors.shape[1], FINGERPRINT_BITS)
        projection = np.random.default_rng(0).standard_normal(shape, np.float32)
        centered = vectors - vectors.mean(axis=1, keepdims=True)
        residuals = (centered - centered.mean(axis=0)).astype(np.float32)
        return _cluster_candidates(
            np.packbits(residuals @ projection > 0, axis=1)[None],
            lambda a, b: np.ptp(vectors[a] - vectors[b]) <= VECTOR_TOLERANCE * vectors[a].std(),
        )
    for example in examples:
        if example not in _fingerprint_cache:
            _fingerprint_cache[example] = _compute_fingerprints(_read_clip(example, rate), rate)
    packed = np.frombuffer(b"".join(_fingerprint_cache[each] for each in examples), np.uint8)
    return _cluster_candidates(
        packed.reshape(len(examples), 2, -1).swapaxes(0, 1),
        lambda a, b: _is_copy(_read_clip(examples[a], rate), _read_clip(examples[b], rate)),
    )


def _read_clip(example: Example, rate: int) -> NDArray[np.float32]:
    limit = MAX_COMPARED_SECONDS * rate
    samples = example.recording[example.start : min(example.end, example.start + 2 * limit)]
    nonzero = samples != 0
    if not nonzero.any():
        return np.zeros(0, np.float32)
    start, end = nonzero.argmax(), len(samples) - nonzero[::-1].argmax()
    clip = samples[start:end][:limit].astype(np.float32)
    return clip - clip.mean()


def _compute_fingerprints(clip: NDArray[np.float32], rate: int) -> bytes:
    """Two fingerprints: the signs of the power spectrum's slope, which ignore gain and delay.

    The narrowband one survives low-pass filtering. The wideband one has a limited dynamic range,
    so it survives changes to the noise floor.
    """
    size = 1 << max(len(clip), rate // 2).bit_length()
    power = np.abs(np.fft.rfft(clip, size)) ** 2
    cumulative = np.cumsum(power, dtype=np.float64) - power / 2
    bits = []
    for bandwidth, floor in (
        (min(NARROWBAND_HZ, 0.45 * rate), 0.0),
        (0.45 * rate, 10 ** (-WIDEBAND_RANGE_DB / 10)),
    ):
        edges = np.linspace(0, bandwidth * size / rate, FINGERPRINT_BITS + 3)
        bands = np.diff(np.interp(edges, np.arange(len(power)), cumulative))
        bands = np.maximum(bands, floor * bands.max())
        bits.append(bands[2:] > bands[:-2])
    return np.packbits(bits).tobytes()


def _cluster_candidates(
    fingerprint_sets: NDArray[np.uint8], is_copy: Callable[[int, int], bool]
) -> NDArray[np.intp]:
    """Merge verified pairs, nearest first, in rounds as in Borůvka's algorithm.

    `fingerprint_sets` has the shape (fingerprint types, examples, bytes).
    """
    count = fingerprint_sets.shape[1]
    clusters = DisjointSets(count)
    distinct_pairs: set[int] = set()
    for fingerprints in fingerprint_sets:
        failure_counts = np.zeros(count, int)
        active = np.flatnonzero(fingerprints.any(axis=1))
        while len(active) > 1:
            items, neighbors = _find_nearest_neighbors(
                fingerprints, active, clusters.list_roots(), distinct_pairs
            )
            for item, neighbor in zip(items.tolist(), neighbors.tolist(), strict=True):
                if clusters.find_root(item) == clusters.find_root(neighbor):
                    continue
                if item * count + neighbor not in distinct_pairs and is_copy(item, neighbor):
                    clusters.merge_sets(item, neighbor)
                else:
                    distinct_pairs |= {item * count + neighbor, neighbor * count + item}
                    failure_counts[item] += 1
            active = items[failure_counts[items] < MAX_FAILED_VERIFICATIONS]
    return clusters.list_roots()


def _find_nearest_neighbors(
    fingerprints: NDArray[np.uint8],
    active: NDArray[np.intp],
    roots: NDArray[np.intp],
    distinct_pairs: set[int],
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The `active` items with a near fingerprint in another cluster, and the nearest of each.

    Each hash table sorts the fingerprints by 32 randomly chosen bits, and compares adjacent ones.
    """
    rng = np.random.default_rng(0)
    words = np.ascontiguousarray(fingerprints[active]).view(np.uint64)
    bit_planes = np.unpackbits(np.ascontiguousarray(fingerprints[active].T), axis=0)
    excluded = np.array([*sorted(distinct_pairs), len(roots) ** 2], np.int64)
    distances = np.full(len(roots), MAX_DICE_DISTANCE)
    set_bit_counts = np.bitwise_count(fingerprints).sum(axis=1, dtype=int)
    neighbors = np.full(len(roots), -1, np.intp)
    for _ in range(HASH_TABLE_COUNT):
        keys = np.zeros(len(active), np.uint32)
        for plane in rng.choice(FINGERPRINT_BITS, 32, replace=False):
            keys = keys << 1 | bit_planes[plane]
        order = np.argsort(keys, kind="stable")
        items, rows = active[order], words[order]
        sizes = set_bit_counts[items]
        for offset in range(1, SORTED_NEIGHBOR_COUNT + 1):
            hamming = np.bitwise_count(rows[offset:] ^ rows[:-offset]).sum(axis=1, dtype=int)
            dice = hamming / (sizes[offset:] + sizes[:-offset])
            for sources, targets in (
                (items[offset:], items[:-offset]),
                (items[:-offset], items[offset:]),
            ):
                near = np.flatnonzero(dice < distances[sources])
                pairs = sources[near] * len(roots) + targets[near]
                is_new = excluded[np.searchsorted(excluded, pairs)] != pairs
                near = near[is_new & (roots[sources[near]] != roots[targets[near]])]
                distances[sources[near]], neighbors[sources[near]] = dice[near], targets[near]
    items = np.flatnonzero(neighbors >= 0)
    items = items[np.argsort(distances[items], kind="stable")]
    return items, neighbors[items]


def _is_copy(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
    """Whether two clips, once aligned, agree both in their strong and in their weak components.

    Correlation tests the strong ones. Phase coherence weights all time-frequency bins equally, so
    it separates two recordings of one tone by their background noise.
    """
    # Without fades, the transients at the ends can outweigh the content that the clips share.
    lag = _estimate_lag(_apply_fades(first), _apply_fades(second))
    start, length = max(lag, 0) - lag, max(len(first) - min(lag, 0), len(second) + max(lag, 0))
    spectra = [_compute_stft(first, start, length), _compute_stft(second, start + lag, length)]
    powers = [np.abs(spectrum) ** 2 for spectrum in spectra]
    # The Hann window has a mean square of 3/8.
    shared = np.minimum(*powers) > NOISE_FLOOR_LSB**2 * FRAME_SIZE * 3 / 8
    energies = [float(power[shared].sum()) for power in powers]
    if any(e <= MIN_SHARED_ENERGY * p.sum() for e, p in zip(energies, powers, strict=True)):
        return False
    cross = spectra[0] * spectra[1].conj() * shared
    # Resampling can leave a delay of a fraction of a sample.
    delays = np.exp(2j * np.pi * np.outer(np.linspace(-1, 1, 9), np.fft.rfftfreq(FRAME_SIZE)))
    correlation = np.abs((delays @ cross.sum(axis=0)).real).max() / np.prod(np.sqrt(energies))
    # Abrupt ends give two recordings of one tone the same broadband transients, so skip them.
    overlap = np.array([abs(lag), min(start + len(first), start + lag + len(second))])
    first_frame, stop_frame = overlap // (FRAME_SIZE // 2) + (2, 0)
    interior = slice(first_frame, stop_frame) if first_frame < stop_frame else slice(None)
    cross, shared = cross[interior], shared[interior]
    phases = cross / np.maximum(np.abs(cross), 1)
    coherence = np.abs((delays @ phases.sum(axis=0)).real).max() / max(shared.sum(), 1)
    return bool(correlation >= MIN_CORRELATION and coherence >= MIN_PHASE_COHERENCE)


def _estimate_lag(first: NDArray[np.float32], second: NDArray[np.float32]) -> int:
    """The index in `first` at which `second` starts, by regularized GCC-PHAT."""
    size = 1 << (len(first) + len(second)).bit_length()
    cross = np.fft.rfft(first, size) * np.fft.rfft(second, size).conj()
    cross /= np.abs(cross) + NOISE_FLOOR_LSB**2 * size
    lag = int(np.abs(np.fft.irfft(cross, size)).argmax())
    return lag if lag < len(first) else lag - size


def _apply_fades(clip: NDArray[np.float32]) -> NDArray[np.float32]:
    """Apply a linear fade-in and fade-out of `FRAME_SIZE` samples each."""
    positions = np.arange(1, len(clip) + 1, dtype=np.float32)
    return clip * np.minimum(np.minimum(positions, positions[::-1]) / FRAME_SIZE, 1)


def _compute_stft(clip: NDArray[np.float32], start: int, length: int) -> NDArray[np.complex64]:
    """The STFT (frames, bins) of `length` zeros with `clip` inserted at `start`."""
    padded = np.zeros(length + 2 * FRAME_SIZE, np.float32)
    padded[start + FRAME_SIZE // 2 :][: len(clip)] = clip
    frames = sliding_window_view(padded, FRAME_SIZE)[:: FRAME_SIZE // 2]
    return np.fft.rfft(frames * np.hanning(FRAME_SIZE).astype(np.float32))
