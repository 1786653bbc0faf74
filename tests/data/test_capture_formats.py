from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.io import wavfile

from gaitbench.errors import UserError
from tests.data import capture_formats, formats
from tests.data.capture_formats import CAPTURE_WRITERS, generate_stft
from tests.data.formats import SPECTROGRAM_OPTIONS
from tests.data.test_readers import get_peak_velocity_mps, read_spectrogram


@pytest.mark.parametrize("approach_mps", [1.5, -1.0])
@pytest.mark.parametrize("name", CAPTURE_WRITERS)
def test_a_point_target_is_found_at_its_velocity(name, approach_mps):
    spectrogram = read_spectrogram(name, CAPTURE_WRITERS[name](Path(name), approach_mps))
    expected_mps = abs(approach_mps) if name == "mono.wav" else approach_mps
    assert get_peak_velocity_mps(spectrogram) == pytest.approx(expected_mps, abs=0.051)


@pytest.mark.parametrize("name", CAPTURE_WRITERS)
def test_corruption_gives_a_user_error_or_a_finite_result(name):
    options, content, rng = CAPTURE_WRITERS[name](Path(name), 1.5), Path(name).read_bytes(), np.random.default_rng(0)
    for offset in (rng.random(8) ** 3 * len(content)).astype(int):  # Biased towards the header.
        for tail in (b"", rng.bytes(4) + content[offset + 4 :], content[offset + 3 :]):
            Path(name).write_bytes(content[:offset] + tail)
            try:
                spectrogram = read_spectrogram(name, options)
            except UserError as error:
                assert name in str(error)
            else:
                assert np.isfinite(spectrogram.db).all()


def test_bursts_last_as_long_as_their_rate_says():
    options = capture_formats.write_burst_text(Path("walk_RE.txt"), 1.0, repeat_count=3)
    assert read_spectrogram("walk_RE.txt", options).duration_s == 3
    with pytest.raises(UserError, match="does not state sample_rate_hz, carrier_hz, frame_rate_hz"):
        read_spectrogram("walk_RE.txt", samples_per_burst=128)


@pytest.mark.parametrize(
    ("array", "options", "expected_message"),
    [
        (generate_stft(1.0), SPECTROGRAM_OPTIONS, "set value_scale"),
        ((200 + 20 * np.log10(generate_stft(1.0))).astype(np.uint8), SPECTROGRAM_OPTIONS, "set value_scale"),
        (20 * np.log10(generate_stft(1.0)).T, SPECTROGRAM_OPTIONS, "looks transposed"),
        (capture_formats.generate_rf_scans(1.0).T, SPECTROGRAM_OPTIONS, "no spectrogram"),
        (
            capture_formats.generate_range_profiles(1, np.arange(64) / 20, 7e9),
            {"samples_per_chirp": 64},
            "range profiles",
        ),
        (np.ones((4, 5, 6)), {}, "name each axis"),
    ],
)
def test_an_array_that_would_be_misread_is_refused(array, options, expected_message):
    np.save("walk.npy", array)
    with pytest.raises(UserError, match=expected_message):
        read_spectrogram("walk.npy", options)


@pytest.mark.parametrize("options", [{}, SPECTROGRAM_OPTIONS])
def test_a_descending_off_centre_axis_is_read_from_the_file(options):
    db, velocity_mps = 20 * np.log10(generate_stft(1.0))[:15:-1], (np.arange(64) - 32)[:15:-1] * 0.1
    np.savez("walk.npz", values=db.T, velocity_mps=velocity_mps, time_s=np.arange(80) / 20)
    spectrogram = read_spectrogram("walk.npz", options)
    assert (spectrogram.grid.velocity_mps[0], get_peak_velocity_mps(spectrogram), spectrogram.duration_s) == (
        -1.6,
        1,
        4,
    )


def test_an_upside_down_image_equals_the_original_with_flip_velocity():
    options = formats.write_image(Path("walk.png"), 1.0)
    ImageOps.flip(Image.open("walk.png")).save("flipped.png")
    flipped = read_spectrogram("flipped.png", options, flip_velocity=True)
    np.testing.assert_array_equal(flipped.db, read_spectrogram("walk.png", options).db)


def test_a_sync_channel_is_not_taken_for_i_and_fmcw_sweeps_are_refused():
    times_s = np.arange(16000) / 8000
    sync = np.where(times_s / 0.02 % 2 < 1, 2.0, -2.0)
    for name, frequency_hz in (("cw.wav", 32), ("fmcw.wav", 660)):
        wavfile.write(name, 8000, np.column_stack([sync, np.cos(2 * np.pi * frequency_hz * times_s)]))
    spectrogram = read_spectrogram("cw.wav", carrier_hz=2.4e9)
    assert (spectrogram.grid.velocity_mps[0], get_peak_velocity_mps(spectrogram)) == (0, 2)
    with pytest.raises(UserError, match="FMCW sweeps"):
        read_spectrogram("fmcw.wav", carrier_hz=2.4e9)


def test_a_carrier_leak_is_shifted_to_zero_and_removed():
    times_s = np.arange(4000) / 1000
    np.save("walk.npy", (40 + np.exp(2j * np.pi * -24 * times_s)) * np.exp(2j * np.pi * 7.3 * times_s))
    spectrogram = read_spectrogram("walk.npy", carrier_hz=2.4e9, sample_rate_hz=1000)
    assert np.array(spectrogram.grid.velocity_mps)[spectrogram.db[5:-5].argmax(1)] == pytest.approx(-1.5, abs=0.11)


def test_the_local_level_reference_keeps_a_distant_target():
    samples = np.tile(formats.generate_baseband(1.5), 20) * np.logspace(0, -2.5, 80000)
    np.save("walk.npy", samples)
    assert read_spectrogram("walk.npy", formats.CW_OPTIONS).db.max(1).min() > -10
    assert read_spectrogram("walk.npy", formats.CW_OPTIONS, level_reference="peak").db[-40:].max() < -39.9
