"""The fine texture of a spectrogram, which differs between two walks and survives gain changes, noise and flips."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

from gaitbench.radar.grid import Floats

FINE_SIGMA, COARSE_SIGMA = 1.0, 2.0
"""The passband, as Gaussian widths in cells. Finer detail is lost to added noise; coarser detail is the gait."""
MIN_AMPLITUDE_DB = 0.05
"""Weaker texture is numerical ripple, such as that of a constant tone."""
PATCH_RADIUS, PATCH_STRIDE = 6, 2
FRAMES_PER_KEYPOINT = 6
MIN_KEYPOINTS = 32
MIN_PERIOD_FRAMES, LAGS_PER_FRAME = 8, 8


@dataclass(frozen=True, kw_only=True)
class Keypoints:
    """Local extrema of a texture. They move with the content, so that a shifted copy has the same ones."""

    positions: NDArray[np.int64]
    """[keypoints, 2]: the frame and the row."""
    orientations: NDArray[np.int64]
    """[keypoints, 2]: -1 where the patch was flipped along that axis to its canonical orientation, otherwise 1."""
    descriptors: Floats
    """[keypoints, features]: the surrounding patch in its canonical orientation, with unit norm."""


class Alignment(NamedTuple):
    """Maps frame t and row v of one texture to frame `time_sign * t + time_offset` of another, and likewise v."""

    time_sign: int
    row_sign: int
    time_offset: int
    row_offset: int


def compute_texture(db: Floats, shape: tuple[int, int]) -> Floats:
    """Resize `db` [frames, rows] to `shape` and band-pass it."""
    image = Image.fromarray(np.ascontiguousarray(db, np.float32))
    resized = np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR))
    texture = ndimage.gaussian_filter(resized, FINE_SIGMA, truncate=3)
    for axis in (0, 1):  # A high-pass per axis removes the gain, static lines and broadband clicks.
        texture -= ndimage.gaussian_filter1d(texture, COARSE_SIGMA, axis, truncate=3)
    return texture


def find_keypoints(texture: Floats) -> Keypoints:
    """Return the strongest local extrema of `texture` [frames, rows], about one per `FRAMES_PER_KEYPOINT` frames."""
    magnitude = np.abs(texture)
    is_peak = (magnitude == ndimage.maximum_filter(magnitude, 3)) & (magnitude > MIN_AMPLITUDE_DB)
    keypoint_count = max(MIN_KEYPOINTS, len(texture) // FRAMES_PER_KEYPOINT)
    positions = np.argwhere(is_peak)
    # Ranking against the local maximum spreads the keypoints over time, so that a short overlap has some too.
    envelope = ndimage.maximum_filter1d(magnitude.max(axis=1), FRAMES_PER_KEYPOINT + 1)
    relative_magnitude = magnitude[is_peak] / envelope[positions[:, 0]]
    positions = positions[np.argsort(-relative_magnitude, kind="stable")[:keypoint_count]]
    windows = sliding_window_view(np.pad(texture, PATCH_RADIUS), (2 * PATCH_RADIUS + 1,) * 2)
    patches = windows[positions[:, 0], positions[:, 1], ::PATCH_STRIDE, ::PATCH_STRIDE]
    center = patches.shape[1] // 2
    # The center is an extremum in every patch, so it says little about which patch this is.
    patches[:, center, center] = 0
    time_asymmetry = (patches[:, center + 1 :, center] - patches[:, center - 1 :: -1, center]).sum(axis=1)
    row_asymmetry = (patches[:, center, center + 1 :] - patches[:, center, center - 1 :: -1]).sum(axis=1)
    is_flipped = np.stack([time_asymmetry, row_asymmetry], axis=1) < 0
    patches[is_flipped[:, 0]] = patches[is_flipped[:, 0], ::-1]
    patches[is_flipped[:, 1]] = patches[is_flipped[:, 1], :, ::-1]
    descriptors = patches.reshape(len(patches), patches.shape[1] * patches.shape[2])
    descriptors /= np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1e-9)
    return Keypoints(positions=positions, orientations=np.where(is_flipped, -1, 1), descriptors=descriptors)


def crop_to_overlap(first: Floats, second: Floats, alignment: Alignment) -> tuple[Floats, Floats]:
    """Return the cells of `first` and `second` that `alignment` maps onto each other, as arrays of one shape."""
    for axis, (sign, offset) in enumerate(zip(alignment[:2], alignment[2:], strict=True)):
        indices = sign * np.arange(first.shape[axis]) + offset
        is_inside = (indices >= 0) & (indices < second.shape[axis])
        first, second = first.compress(is_inside, axis), second.take(indices[is_inside], axis)
    return first, second


def compute_correlation(first: Floats, second: Floats) -> float:
    """Return the cosine similarity of two textures of one shape."""
    return float(np.vdot(first, second) / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-9))


def compute_periodicity(texture: Floats) -> float:
    """Return the highest correlation of `texture` [frames, rows] with itself at a lag of up to half its length."""
    frame_count = len(texture)
    if frame_count <= 2 * MIN_PERIOD_FRAMES:
        return 0.0
    lag_indices = np.arange(MIN_PERIOD_FRAMES * LAGS_PER_FRAME, frame_count * LAGS_PER_FRAME // 2)
    power_spectrum = (np.abs(fft.rfft(texture, 2 * frame_count, axis=0)) ** 2).sum(axis=1)
    autocovariance = LAGS_PER_FRAME * fft.irfft(power_spectrum, 2 * frame_count * LAGS_PER_FRAME)[lag_indices]
    energy = np.cumulative_sum((texture.astype(float) ** 2).sum(axis=1), include_initial=True)
    lags, frames = lag_indices / LAGS_PER_FRAME, np.arange(frame_count + 1)
    norms = np.sqrt(np.interp(frame_count - lags, frames, energy) * (energy[-1] - np.interp(lags, frames, energy)))
    return float(np.max(autocovariance / np.maximum(norms, 1e-9)))


def count_independent_cells(texture: Floats) -> float:
    """Estimate how many independent values `texture` [frames, rows] holds: few if it is sparse or smooth."""
    power = texture.astype(float) ** 2
    cell_count = 3 * power.sum() ** 2 / max((power**2).sum(), 1e-18)  # Equals the size for Gaussian noise.
    for axis_first in (texture, texture.T):
        lag_correlation = min(abs(compute_correlation(axis_first[1:], axis_first[:-1])), 0.999)
        cell_count *= np.sqrt(2 * (1 - lag_correlation) / np.pi)  # Bartlett's formula for a Gaussian autocorrelation.
    return float(cell_count)
