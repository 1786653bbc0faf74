"""A point target in the formats of laboratory radars, written from each format's description."""

import json
import struct

import h5py
import numpy as np
from scipy.io import savemat, wavfile

from tests.data.formats import CW_OPTIONS, SPEED_OF_LIGHT_MPS, generate_baseband, generate_beat

UWB_OPTIONS = {"carrier_hz": 7.29e9, "frame_rate_hz": 400}


def generate_range_profiles(approach_mps, ranges_m, carrier_hz, scan_count=200):
    """Complex baseband [scans, bins] at 400 scans a second."""
    target_m = (ranges_m.mean() - approach_mps * (np.arange(scan_count) - scan_count / 2) / 400)[:, None]
    return np.exp(-(((ranges_m - target_m) / 0.1) ** 2) - 4j * np.pi * carrier_hz * target_m / SPEED_OF_LIGHT_MPS)


def generate_rf_scans(approach_mps, scan_count=200):
    ranges_m = 1 + np.arange(160) * 61.035e-12 * SPEED_OF_LIGHT_MPS / 2
    carrier = np.exp(4j * np.pi * 4.3e9 * ranges_m / SPEED_OF_LIGHT_MPS)
    return np.round(1000 * (generate_range_profiles(approach_mps, ranges_m, 4.3e9, scan_count) * carrier).real)


def generate_stft(approach_mps):
    """Magnitudes [64 rows of 0.1 m/s, 80 frames]."""
    ridge = np.exp(-(((np.arange(64) - 32) * 0.1 - approach_mps) ** 2) / 0.05)[:, None]
    return ridge + np.random.default_rng(0).uniform(0.005, 0.01, (64, 80))


def write_cf32(path, approach_mps, repeat_count=1):
    np.tile(generate_baseband(approach_mps), repeat_count).astype("<c8").tofile(path)
    return CW_OPTIONS


def write_sigmf(path, approach_mps, repeat_count=1):
    np.round(np.tile(generate_baseband(approach_mps), repeat_count).view(float) * 9000).astype("<i2").tofile(path)
    metadata = {
        "global": {"core:datatype": "ci16_le", "core:sample_rate": 4000, "core:version": "1.0.0"},
        "captures": [{"core:sample_start": 0, "core:frequency": 24e9}],
        "annotations": [],
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(metadata))
    return {}


def write_burst_text(path, approach_mps, repeat_count=1):
    bursts = np.tile(2048 + 900 * generate_baseband(approach_mps).reshape(5, -1)[:, :128].ravel(), repeat_count)
    np.savetxt(path, bursts.real, "%.0f")
    np.savetxt(path.with_name(path.name.replace("_RE", "_IM")), bursts.imag, "%.0f")
    return CW_OPTIONS | {"samples_per_burst": 128, "frame_rate_hz": 5}


def write_ancortek_cw(path, approach_mps, repeat_count=1):
    lines = [f"{value.real:.0f}+{value.imag:.0f}i\n" for value in 900 * generate_baseband(approach_mps) + 2000 + 2000j]
    path.write_text("24000000000\n4\n16\n0\n" + "".join(lines) * repeat_count)
    return {}


def write_infineon(path, approach_mps, repeat_count=1):
    times_s = np.arange(10)[:, None] / 10 + np.arange(64) * 4e-4
    beat = generate_beat(3.0, approach_mps, times_s, carrier_hz=61e9, bandwidth_hz=1e9, samples=128).real
    np.save(path, np.tile(2048 + 500 * beat[:, None], (repeat_count, 2, 1, 1)).astype(np.uint16))
    shape = {
        "start_frequency_Hz": 60.5e9,
        "end_frequency_Hz": 61.5e9,
        "num_chirps_per_frame": 64,
        "num_samples_per_chirp": 128,
        "chirp_repetition_time_s": 4e-4,
        "frame_repetition_time_s": 0.1,
    }
    path.with_name("config.json").write_text(json.dumps({"device_config": {"fmcw_single_shape": shape}}))
    return {}


def write_xethru(path, approach_mps, repeat_count=1):
    profiles = np.tile(generate_range_profiles(approach_mps, 0.4 + 0.0514 * np.arange(48), 7.29e9), (repeat_count, 1))
    frames = (struct.pack("<3I96f", 0, index, 96, *row.real, *row.imag) for index, row in enumerate(profiles))
    path.write_bytes(b"".join(frames))
    return UWB_OPTIONS


def write_pulson_log(path, approach_mps, repeat_count=1):
    lines = ["Timestamp, MrmFullScanInfo, MessageId", "100.0, Config, 1"]
    for index, scan in enumerate(np.tile(generate_rf_scans(approach_mps).astype(int), (repeat_count, 1))):
        header = [f"{100 + index / 400:.3f}", "MrmFullScanInfo", index, *[0] * 6, 6671, 16437, 32, 1, 2, 0, len(scan)]
        lines.append(", ".join(map(str, [*header, *scan])))
    path.write_text("\n".join(lines) + "\n")
    return {}


def write_pulson_mat(path, approach_mps, repeat_count=1):
    scans = np.tile(generate_rf_scans(approach_mps), (repeat_count, 1))
    savemat(path, {"rt_matrix": scans.T, "fs_slow": 400, "Rmin": 1.0, "Rmax": 2.45})
    return {"carrier_hz": 4.3e9}


def write_point_cloud(path, approach_mps, repeat_count=1):
    """The frame number restarts, time is in milliseconds, and a receding point is positive."""
    points = ((-approach_mps, 50), (0.25 - approach_mps, 9), (0, 3))
    rows = [f"{i % 25},{5000 + 100 * i},{doppler},{snr}\n" for i in range(40 * repeat_count) for doppler, snr in points]
    path.write_text("frame,timestamp,Doppler (m/s),SNR\n" + "".join(rows))
    return {}


def write_cell_stft(path, approach_mps, repeat_count=1):
    cells = np.empty(2, object)
    cells[:] = [np.ones((64, 9)), np.tile(1j * generate_stft(approach_mps)[::-1], repeat_count)]
    savemat(path, {"data": {"walks": cells}})
    options = {"frame_rate_hz": 20, "velocity_step_mps": 0.1, "flip_velocity": True, "zero_velocity_row": 31}
    return options | {"variable": "data.walks{2}"}


def write_int16_cell(path, approach_mps, repeat_count=1):
    """MATLAB v7.3: a cell holds references to arrays in #refs#."""
    samples = np.tile(generate_baseband(approach_mps), repeat_count)
    values = np.round(9000 * samples.view(float)).astype("<i2").view([("real", "<i2"), ("imag", "<i2")])
    with h5py.File(path, "w", userblock_size=512) as file:
        element = file.create_dataset("#refs#/a", data=values[:, None])
        element.attrs["MATLAB_class"] = np.bytes_("int16")
        file.create_dataset("data/iq", data=[[element.ref]], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_(
            "cell"
        )
    return CW_OPTIONS | {"variable": "data.iq{1}"}


def write_hdf5_spectrogram(path, approach_mps, repeat_count=1):
    radars = np.stack([generate_stft(-approach_mps).T, generate_stft(approach_mps).T], -1) ** 2
    with h5py.File(path, "w") as file:
        file["site/power"] = np.tile(radars, (repeat_count, 1, 1))
    options = {"frame_rate_hz": 20, "velocity_step_mps": 0.1, "axes": "time,velocity", "value_scale": "power"}
    return options | {"variable": "/site/power[:, :, 1]"}


def write_antenna_rows(path, approach_mps, repeat_count=1):
    """Two transmitters alternate, with different phases."""
    beat = generate_beat(4.0, approach_mps, np.arange(800) / 2000, carrier_hz=10e9, bandwidth_hz=5e8, samples=32)
    beat[1::2] *= -1
    np.save(path, np.tile(beat.ravel(), (3, repeat_count)).astype(np.complex64))
    options = {"carrier_hz": 10e9, "chirp_time_s": 5e-4, "bandwidth_hz": 5e8, "samples_per_chirp": 32}
    return options | {"axes": "antenna,sample", "transmitters": 2}


def write_mono_wav(path, approach_mps, repeat_count=1):
    wavfile.write(path, 4000, np.tile(9000 * generate_baseband(approach_mps).real, repeat_count).astype(np.int16))
    return {"carrier_hz": 24e9}


CAPTURE_WRITERS = {
    "walk.cf32": write_cf32,
    "walk.sigmf-data": write_sigmf,
    "walk_RE.txt": write_burst_text,
    "cw.dat": write_ancortek_cw,
    "radar.npy": write_infineon,
    "xethru.dat": write_xethru,
    "pulson.csv": write_pulson_log,
    "pulson.mat": write_pulson_mat,
    "points.csv": write_point_cloud,
    "cell.mat": write_cell_stft,
    "int16.mat": write_int16_cell,
    "power.h5": write_hdf5_spectrogram,
    "antennas.npy": write_antenna_rows,
    "mono.wav": write_mono_wav,
}
