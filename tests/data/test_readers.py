from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from gaitbench import api
from gaitbench.data.read_options import ReadOptions
from gaitbench.errors import UserError
from tests.data import formats
from tests.data.formats import WRITER_BY_FILE_NAME
from tests.support import write_manifest


def read_spectrogram(name, options=None, **overrides):
    return api.spectrogram(name, read=ReadOptions(**(options or {}) | overrides))


def get_peak_velocity_mps(spectrogram):
    return spectrogram.grid.velocity_mps[spectrogram.db.mean(0).argmax()]


@pytest.mark.parametrize("approach_mps", [1.5, -2.0])
@pytest.mark.parametrize("name", WRITER_BY_FILE_NAME)
def test_a_point_target_is_found_at_its_velocity(name, approach_mps):
    options = WRITER_BY_FILE_NAME[name](Path(name), approach_mps)
    original_content = Path(name).read_bytes()
    assert get_peak_velocity_mps(read_spectrogram(name, options)) == pytest.approx(approach_mps, abs=0.11)
    assert Path(name).read_bytes() == original_content
    if not name.endswith(".png"):
        assert get_peak_velocity_mps(read_spectrogram(name, options, swap_iq=True)) == pytest.approx(
            -approach_mps, abs=0.11
        )


@pytest.mark.parametrize(
    "writer_options",
    [
        {"bandwidth_hz": 1e8, "range_m": 4.5},
        {"range_m": 2.0},
        {"offset": 35000},
        {"offset": 0, "sample_format": "{:.3f}{:+.3f}j", "newline": "\n"},
        {"header_format": "{:.6f}"},
        {"header_format": "{:.4e}+0i", "sample_format": "{:.0f} + {:.0f}i"},
    ],
)
def test_glasgow_notation_variants(writer_options):
    formats.write_glasgow(Path("walk.dat"), 1.25, **writer_options)
    assert get_peak_velocity_mps(read_spectrogram("walk.dat")) == pytest.approx(1.25, abs=0.051)


@pytest.mark.parametrize("bandwidth_hz", [1e8, 4e8])
def test_the_range_gate_is_in_metres(bandwidth_hz):
    times_s = np.arange(400) / 1000
    near, far = (
        formats.generate_beat(*target, times_s, carrier_hz=5.8e9, bandwidth_hz=bandwidth_hz, samples=128)
        for target in ((3.0, 1.0), (10.5, -2.0))
    )
    np.save("two.npy", near + far)
    options = {"carrier_hz": 5.8e9, "chirp_time_s": 1e-3, "bandwidth_hz": bandwidth_hz, "samples_per_chirp": 128}
    assert get_peak_velocity_mps(read_spectrogram("two.npy", options, range_max_m=6)) == pytest.approx(1.0, abs=0.051)
    assert get_peak_velocity_mps(read_spectrogram("two.npy", options, range_min_m=7)) == pytest.approx(-2.0, abs=0.051)


def test_glasgow_chain_preserves_the_velocity_sign():
    formats.write_glasgow(Path("walk.dat"), 1.25)
    assert get_peak_velocity_mps(read_spectrogram("walk.dat", chain="glasgow")) == pytest.approx(1.25, abs=0.02)


@pytest.mark.parametrize(("lanes", "transmitters", "receivers"), [(2, 1, 1), (2, 2, 2), (4, 1, 4), (4, 3, 4)])
def test_dca1000_layouts(lanes, transmitters, receivers):
    formats.write_dca1000(Path("walk.bin"), 2.0, lanes, transmitters, receivers)
    gated = read_spectrogram("walk.bin", range_min_m=1.0, range_max_m=2.5)
    assert get_peak_velocity_mps(gated) == pytest.approx(2.0, abs=0.16)
    assert gated.db[:, :96].max() < -25  # A wrong layout leaves a mirror image.


@pytest.mark.parametrize("shape", [(-1, 256, 256), (-1, 65536), (-1,)])
def test_idrad_raw_of_any_rank_equals_processed(shape):
    from gaitbench.radar.reference_pipelines import compute_idrad_doppler

    formats.write_idrad(Path("raw.hdf5"), 1.5, shape)
    with h5py.File("raw.hdf5") as raw, h5py.File("processed.hdf5", "w") as processed:
        processed["microdoppler_thresholded"] = compute_idrad_doppler(raw["radar"][()].reshape(-1, 256, 256), True)
    assert get_peak_velocity_mps(read_spectrogram("raw.hdf5")) == pytest.approx(1.5, abs=0.05)
    np.testing.assert_allclose(read_spectrogram("raw.hdf5").db, read_spectrogram("processed.hdf5").db, rtol=1e-6)


@pytest.mark.parametrize("colormap", ["gray", "viridis", "jet"])
def test_a_plot_needs_a_crop_and_then_gives_the_original_image(colormap):
    options = formats.write_image(Path("bare.png"), 1.0, colormap)
    ImageOps.expand(Image.open("bare.png"), 10, "white").save("plot.png")
    with pytest.raises(UserError, match="set crop"):
        read_spectrogram("plot.png", options)
    np.testing.assert_array_equal(
        read_spectrogram("plot.png", options, crop="10 10 50 74").db, read_spectrogram("bare.png", options).db
    )
    assert read_spectrogram("bare.png", options).db[:, 45].mean() == pytest.approx(40 * (np.exp(-0.9) - 1), abs=0.5)


def test_a_saved_spectrogram_reads_back_without_options():
    options = formats.write_wav(Path("walk.wav"), 1.0)
    original = api.spectrogram("walk.wav", "out.npz", read=ReadOptions(**options))
    assert {name: array.shape for name, array in np.load("out.npz").items()} == {
        "spectrogram_db": (192, 40),
        "velocity_mps": (192,),
        "time_s": (40,),
    }
    assert read_spectrogram("out.npz").grid == original.grid
    np.testing.assert_array_equal(read_spectrogram("out.npz").db, original.db)


@pytest.mark.parametrize("name", WRITER_BY_FILE_NAME)
def test_a_truncated_or_empty_file_is_named_in_the_error(name):
    options, content = WRITER_BY_FILE_NAME[name](Path(name), 1.0), Path(name).read_bytes()
    for size, expected_message in ((len(content) // 2 + 3, name), (0, f"{name}: it is empty")):
        Path(name).write_bytes(content[:size])
        with pytest.raises(UserError, match=expected_message):
            read_spectrogram(name, options)


def test_error_messages_name_the_cause():
    np.save("nan.npy", np.full((16, 50), np.nan))
    np.save("pickled.npy", np.array([{}, {}]), allow_pickle=True)
    formats.write_dca1000(Path("walk.bin"), 1.0)
    with Path("huge.dat").open("wb") as file:
        file.truncate(2**31)
    for name, options, expected_message in [
        ("nan.npy", formats.SPECTROGRAM_OPTIONS, "not finite"),
        ("nan.npy", {}, "does not state frame_rate_hz, velocity_step_mps"),
        ("pickled.npy", {}, "Python objects"),
        ("walk.bin", {"loops": 60}, "not whole frames"),
        ("huge.dat", {}, "limit of 1 GiB"),
    ]:
        with pytest.raises(UserError, match=expected_message):
            read_spectrogram(name, options)


def test_recordings_in_one_file_keep_separate_errors_durations_and_options():
    rng = np.random.default_rng(0)
    Path("data").mkdir()
    arrays = {"a": rng.normal(size=(16, 100)), "b": rng.normal(size=(16, 200)), "c": np.full((16, 100), np.nan)}
    np.savez("data/all.npz", **arrays)
    rows = [
        {"file": "all.npz", "person": name, "variable": name, "frame_rate_hz": rate_hz, "velocity_step_mps": 0.25}
        for name, rate_hz in zip("abc", (20, 25, 30), strict=True)
    ]
    write_manifest("data", rows)
    check = api.check_data("data")
    assert check.durations_s == {"all.npz (variable=a)": 5, "all.npz (variable=b)": 8}
    assert check.problems[0].startswith("all.npz (variable=c): ")
    assert read_spectrogram("data/all.npz", variable="a").grid.frame_rate_hz == 20
    with pytest.raises(UserError, match="lists 3 recordings in it; set variable"):
        read_spectrogram("data/all.npz")


@pytest.fixture(scope="module")
def valid_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("valid_files")
    writers = WRITER_BY_FILE_NAME | {"walk.hdf5": formats.write_idrad}
    return {
        name: (directory / name, write(directory / name, 1.5), (directory / name).read_bytes())
        for name, write in writers.items()
    }


@pytest.mark.parametrize("name", [*WRITER_BY_FILE_NAME, "walk.hdf5"])
@given(
    relative_offset=st.floats(0, 1),
    damage=st.sampled_from(["truncate", "delete", "insert", "zero", "flip"]),
    size=st.integers(1, 9),
)
def test_corruption_gives_a_user_error_or_a_correct_result(valid_files, name, relative_offset, damage, size):
    path, options, content = valid_files[name]
    offset = int(relative_offset**3 * (len(content) - 1))  # Biased towards the header.
    replacements = {
        "insert": b"\x01" * size + content[offset : offset + size],
        "zero": bytes(size),
        "flip": bytes(b ^ 0x80 for b in content[offset : offset + size]),
    }
    path.write_bytes(
        content[:offset] + replacements.get(damage, b"") + (b"" if damage == "truncate" else content[offset + size :])
    )
    try:
        spectrogram = read_spectrogram(path, options)
    except UserError as error:
        assert name in str(error)
    else:
        assert np.isfinite(spectrogram.db).all()
        # No reader can tell a changed number, or a changed rate in a header, from a real one.
        if damage == "truncate" or name.endswith((".npz", ".png", ".bin")):
            assert get_peak_velocity_mps(spectrogram) == pytest.approx(1.5, abs=0.11)
