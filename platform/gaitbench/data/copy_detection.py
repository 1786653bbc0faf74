"""Finds spectrograms that share content, in O(n log n) time.

Locality-sensitive hashing pairs similar keypoints. Each pair votes for an alignment of its two spectrograms, and only
the alignments with the most votes are verified, by correlating the textures.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gaitbench.data.texture import (
    Alignment,
    Keypoints,
    compute_correlation,
    compute_periodicity,
    compute_texture,
    count_independent_cells,
    crop_to_overlap,
    find_keypoints,
)
from gaitbench.radar.grid import Floats

HASH_TABLE_COUNT, HASH_BITS, NEIGHBOR_COUNT = 16, 32, 2
MIN_KEYPOINT_SIMILARITY = 0.85
TEXTURE_CACHE_CELLS = 2**26
MAX_CANDIDATES_PER_SPECTROGRAM = 4
INTERIOR = slice(3, -3)
"""The frames of an overlap that are compared. At its ends, the STFT and the filters have transients."""
SUBFRAME_SHIFTS = (-0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6)
"""Two cuts of one raw signal start at any sample, so their frames are offset by a fraction of a frame."""
MIN_COARSE_CORRELATION = 0.5
"""Below it, no subframe shift can reach a threshold."""
MAX_CORRELATION = 0.9995
"""Higher correlations count as an exact match."""
MAX_MISMATCH_RATIO = 0.75
"""Added noise gives a ratio of 0.5, and a similar periodic signal 1 or more."""
INTERPOLATION_MISMATCH = 0.004
"""The most correlation that a periodic texture loses because its period is not an integer number of frames."""
MIN_INDEPENDENT_CELLS = 40
STANDARD_ERROR_MARGIN = 8
"""A correlation must exceed its threshold by this many standard errors, since it is the best of many alignments."""


def _pair_similar_descriptors(descriptors: Floats, group_indices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return [pairs, 2] indices of similar descriptors in different groups, by sorting on random-projection hashes."""
    rng, count = np.random.default_rng(0), len(descriptors)
    centered = descriptors - descriptors.mean(axis=0)
    pair_codes = []
    for _ in range(HASH_TABLE_COUNT):
        bits = centered @ rng.standard_normal((descriptors.shape[1], HASH_BITS), np.float32) > 0
        order = np.argsort(np.packbits(bits, axis=1).view(">u4")[:, 0], kind="stable")
        sorted_descriptors = descriptors[order]
        for distance in range(1, NEIGHBOR_COUNT + 1):
            similarity = np.einsum("ij,ij->i", sorted_descriptors[:-distance], sorted_descriptors[distance:])
            left, right = order[:-distance], order[distance:]
            is_match = (similarity >= MIN_KEYPOINT_SIMILARITY) & (group_indices[left] != group_indices[right])
            pair_codes.append((np.minimum(left, right) * count + np.maximum(left, right))[is_match])
    return np.stack(np.divmod(np.unique(np.concatenate(pair_codes)), count), axis=1)


def _list_candidates(
    keypoints: Sequence[Keypoints], group_indices: Sequence[int]
) -> Iterator[tuple[int, int, Alignment]]:
    """Yield the indices of two spectrograms and their alignment, by descending vote count."""
    owners = np.repeat(np.arange(len(keypoints)), [len(k.positions) for k in keypoints])
    if len(owners) < 2:
        return
    pairs = _pair_similar_descriptors(
        np.concatenate([k.descriptors for k in keypoints]), np.array(group_indices)[owners]
    )
    positions = np.concatenate([k.positions for k in keypoints])[pairs]
    signs = np.concatenate([k.orientations for k in keypoints])[pairs].prod(axis=1)
    votes = np.column_stack([owners[pairs], signs, positions[:, 1] - signs * positions[:, 0]])
    candidates, vote_counts = np.unique(votes, axis=0, return_counts=True)
    candidate_counts: Counter[int] = Counter()
    for first, second, *alignment in candidates[np.argsort(-vote_counts, kind="stable")].tolist():
        if min(candidate_counts[first], candidate_counts[second]) < MAX_CANDIDATES_PER_SPECTROGRAM:
            candidate_counts.update((first, second))
            yield first, second, Alignment(*alignment)


def _refine_correlation(first: Floats, second: Floats) -> float:
    """Return the highest correlation of two aligned textures over the subframe shifts."""
    shifted = (ndimage.shift(second, (shift, 0), mode="nearest") for shift in SUBFRAME_SHIFTS)
    return max(compute_correlation(first[INTERIOR], texture[INTERIOR]) for texture in shifted)


def _is_copy(first: Floats, second: Floats, alignment: Alignment, min_correlation: float) -> bool:
    first_overlap, second_overlap = crop_to_overlap(first, second, alignment)
    if compute_correlation(first_overlap[INTERIOR], second_overlap[INTERIOR]) < MIN_COARSE_CORRELATION:
        return False
    cell_count = min(count_independent_cells(overlap[INTERIOR]) for overlap in (first_overlap, second_overlap))
    if cell_count < MIN_INDEPENDENT_CELLS:
        return False
    correlation = min(_refine_correlation(first_overlap, second_overlap), MAX_CORRELATION)
    lower_bound = np.tanh(np.arctanh(correlation) - STANDARD_ERROR_MARGIN / np.sqrt(cell_count))  # Fisher's transform.
    if lower_bound < min_correlation:
        return False
    # Strictly periodic signals, such as synthetic walks, can resemble each other by chance. A copy resembles its
    # original more than that resembles its own next period. Both correlations can be above 0.99, where the remaining
    # transients matter, so the margin is doubled.
    periodicity, higher_periodicity = sorted(
        compute_periodicity(texture[INTERIOR][INTERIOR]) for texture in (first, second)
    )
    if periodicity < MIN_COARSE_CORRELATION:
        return True
    correlation = _refine_correlation(first_overlap[INTERIOR], second_overlap[INTERIOR])
    period_mismatch = max(higher_periodicity, 1 - INTERPOLATION_MISMATCH) - periodicity
    return correlation >= MAX_CORRELATION or 1 - correlation <= MAX_MISMATCH_RATIO * period_mismatch


def find_copies(
    load_db: Callable[[int], Floats],
    shapes: Sequence[tuple[int, int]],
    group_indices: Sequence[int],
    min_correlation: float,
) -> set[tuple[int, int]]:
    """Return the index pairs of spectrograms that share content. Of many copies of one walk, it returns some pairs.

    Args:
        load_db: Returns the spectrogram [frames, rows] at an index. It may be called again, since memory is limited.
        shapes: The frame and row counts to which each spectrogram is resized.
        group_indices: Spectrograms with the same value are not compared.
        min_correlation: The threshold for the correlation of two textures where they overlap.
    """

    largest_cell_count = max((frames * rows for frames, rows in shapes), default=1)

    @lru_cache(max(2, TEXTURE_CACHE_CELLS // largest_cell_count))
    def load_texture(index: int) -> Floats:
        return compute_texture(load_db(index), shapes[index])

    keypoints = [find_keypoints(load_texture(index)) for index in range(len(shapes))]
    pairs = set()
    for first, second, alignment in _list_candidates(keypoints, group_indices):
        if (first, second) not in pairs and _is_copy(
            load_texture(first), load_texture(second), alignment, min_correlation
        ):
            pairs.add((first, second))
    return pairs
