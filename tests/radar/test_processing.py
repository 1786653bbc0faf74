import numpy as np
import pytest
from scipy import signal

from gaitbench.data.simulator import SimulatedWalk
from gaitbench.radar import processing, reference_pipelines, scene
from gaitbench.radar.gait_model import Gait
from gaitbench.radar.grid import Grid, Spectrogram, find_common_grid, resample_to_grid

ROOM = scene.Room(1.0, 3.0, 3.0, noise_std=0.1, clutter=((5.0, 8.0),))
FMCW = {"carrier_hz": 5.8e9, "bandwidth_hz": 4e8}


def get_peak_velocity_mps(spectrogram):
    return spectrogram.grid.velocity_mps[spectrogram.db.mean(0).argmax()]


@pytest.mark.parametrize("window_size", [64, 128, 256])
@pytest.mark.parametrize("approach_mps", [1.5, -2.25])
def test_a_simulated_target_appears_at_its_true_velocity(window_size, approach_mps):
    ranges_m, rng = 6 - approach_mps * np.arange(2000)[None] / 1000, np.random.default_rng(0)
    target = scene.Scatterers(ranges_m, np.ones_like(ranges_m))
    cw_samples = scene.simulate_baseband(target, ROOM, rng, 5.8e9)[None]
    fmcw_samples = processing.compute_range_bins(
        scene.simulate_beat(target, ROOM, rng, **FMCW, samples_per_chirp=64), slice(1, 32)
    ).T
    for samples in (cw_samples, fmcw_samples):
        spectrogram = processing.SlowTimeSignal(samples, 1000, 5.8e9).compute_spectrogram(window_size)
        assert get_peak_velocity_mps(spectrogram) == pytest.approx(approach_mps, abs=0.051)
        assert spectrogram.db.shape == (80, 192)


def test_gait_model_has_boulic_and_thalmanns_stride():
    gait = Gait(stature_m=1.8, speed_mps=1.3)
    assert (gait.cycle_s, gait.cycle_s * 1.3) == pytest.approx((1.11, 1.44), abs=0.005)


def test_a_walk_is_deterministic_bidirectional_and_depends_on_the_window():
    walk_signal = SimulatedWalk(3, 0, 0)()
    np.testing.assert_array_equal(walk_signal.samples, SimulatedWalk(3, 0, 0)().samples)
    short, long = walk_signal.compute_spectrogram(64), walk_signal.compute_spectrogram(256)
    torso_mps = np.array(long.grid.velocity_mps)[long.db.argmax(1)]
    assert 0.7 < np.quantile(torso_mps, 0.8) < 1.8 and -1.8 < np.quantile(torso_mps, 0.2) < -0.7
    assert np.abs(short.db - long.db).mean() > 0.5


def test_the_glasgow_preset_matches_a_reference_implementation():
    beat = scene.simulate_beat(*SimulatedWalk(0, 0, 0).simulate_scene(1000), **FMCW, samples_per_chirp=128) * 100 + (
        2000 + 2000j
    )
    bins = signal.lfilter(*signal.butter(4, 0.0075, "high"), np.fft.fft(beat.astype(complex)), axis=0)
    total = np.zeros((800, 981))
    for index in range(10, 31):
        for frame in range(981):
            total[:, frame] += abs(np.fft.fft(bins[10 * frame : 10 * frame + 200, index] * np.hamming(200), 800))
    expected = np.maximum(np.flipud(np.fft.fftshift(total, 0)) / total.max(), 0.01)
    actual = reference_pipelines.compute_glasgow_spectrogram(beat.astype(np.complex64), 1e-3, 5.8e9)
    np.testing.assert_allclose(10 ** (actual.db.T / 20), expected, atol=1e-3)


@pytest.mark.parametrize("thresholded", [True, False])
def test_the_idrad_chain_matches_a_reference_implementation(thresholded):
    chirp, sample = np.mgrid[:256, :256]
    frames = 900 * np.cos(0.8 * sample + 0.5 * chirp) + np.random.default_rng(0).normal(0, 30, (2, 256, 256))
    expected = []
    for frame in frames.round():
        padded = np.zeros((256, 1024))
        padded[:, 384 : 384 + 255] = frame[:, 1:] * np.hanning(255)
        ranges = (np.fft.fft(padded) / np.hanning(255).sum() * 2 / 2048)[:, 20:400].T
        db = 20 * np.log10(abs(np.fft.fftshift(np.fft.fft(ranges * np.hanning(256)), 1) / np.hanning(256).sum()))
        expected.append((np.maximum(db - db.max(), -45) if thresholded else db).sum(0))
    actual = reference_pipelines.compute_idrad_doppler(frames.round().astype(np.int16), thresholded)
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.ptp(expected))
    assert not thresholded or actual.min() == pytest.approx(-17100)
    assert reference_pipelines.build_idrad_spectrogram(actual, 256e-6, 15).db.shape == (2, 205)


def test_resampling_preserves_velocities_and_durations():
    fine, coarse = Grid.from_step(200, 0.02, 100), Grid.from_step(64, 0.1, 25)
    db = np.tile(-np.abs(np.array(fine.velocity_mps) - 1.2), (300, 1)).astype(np.float32)
    resampled = resample_to_grid(Spectrogram(db, fine), find_common_grid({fine, coarse}))
    assert (get_peak_velocity_mps(resampled), resampled.duration_s, resampled.grid.frame_rate_hz) == pytest.approx(
        (1.2, 3, 25)
    )
