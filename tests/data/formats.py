"""A point target in each format, written from the format's description and without gaitbench's writers."""

import struct

import h5py
import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy.io import savemat

SPEED_OF_LIGHT_MPS = 299_792_458
CW_OPTIONS = {"carrier_hz": 24e9, "sample_rate_hz": 4000}
SPECTROGRAM_OPTIONS = {"frame_rate_hz": 20, "velocity_step_mps": 0.1}


def generate_beat(range_m, approach_mps, times_s, *, carrier_hz, bandwidth_hz, samples):
    """[..., samples]. The phase increases with range."""
    ranges_m = (range_m - approach_mps * np.asarray(times_s))[..., None]
    return np.exp(
        4j * np.pi * ranges_m * (carrier_hz + bandwidth_hz * (np.arange(samples) / samples - 0.5)) / SPEED_OF_LIGHT_MPS
    )


def generate_baseband(approach_mps):
    """The phase decreases with range."""
    return np.exp(-4j * np.pi * (5 - approach_mps * np.arange(4000) / 4000) * 24e9 / SPEED_OF_LIGHT_MPS)


def write_glasgow(
    path,
    approach_mps,
    *,
    range_m=6.0,
    bandwidth_hz=4e8,
    offset=2000,
    sample_format="{:.0f}+{:.0f}i",
    newline="\r\n",
    header_format="{:.0f}",
):
    values = 900 * generate_beat(
        range_m, approach_mps, np.arange(400) / 1000, carrier_hz=5.8e9, bandwidth_hz=bandwidth_hz, samples=128
    ).ravel() + offset * (1 + 1j)
    lines = [header_format.format(n) for n in (5.8e9, 1, 128, bandwidth_hz)] + [
        sample_format.format(v.real, v.imag) for v in values
    ]
    path.write_bytes((newline.join(lines) + newline).encode())
    return {}


def write_dca1000(path, approach_mps, lanes=2, transmitters=2, receivers=4):
    loops, samples, content = 32, 16, bytearray()
    for frame in range(8):
        for chirp in range(loops * transmitters):
            chirp_samples = 5000 * generate_beat(
                2.0,
                approach_mps,
                frame * 0.04 + chirp * 100e-6,
                carrier_hz=77.28e9,
                bandwidth_hz=320e6,
                samples=samples,
            )
            i, q = (
                np.round(component(chirp_samples * np.exp(0.9j * np.arange(receivers))[:, None])).astype(int)
                for component in (np.real, np.imag)
            )
            if lanes == 2:
                for receiver in range(receivers):
                    for n in range(0, samples, 2):
                        content += struct.pack(
                            "<4h", i[receiver, n], i[receiver, n + 1], q[receiver, n], q[receiver, n + 1]
                        )
            else:
                for n in range(samples):
                    content += struct.pack("<8h", *i[:, n], *q[:, n])
    path.write_bytes(content)
    path.with_suffix(".cfg").write_text(
        f"% Platform:xWR{16 if lanes == 2 else 14}xx\r\nchannelCfg {2**receivers - 1} {2**transmitters - 1} 0\r\n"
        f"adcCfg 2 1\r\nprofileCfg 0 77 60 6 40 0 0 20 1 {samples} 1000 0 0 30\r\n"
        f"frameCfg 0 {transmitters - 1} {loops} 0 40 1 0\r\n"
    )
    return {}


def write_wav(path, approach_mps):
    body = b"".join(struct.pack("<hh", round(v.real), round(v.imag)) for v in 20000 * generate_baseband(approach_mps))
    header = (
        b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 2, 4000, 16000, 4, 16) + b"data" + struct.pack("<I", len(body))
    )
    path.write_bytes(b"RIFF" + struct.pack("<I", len(header) + len(body)) + header + body)
    return {"carrier_hz": 24e9}


def write_npy(path, approach_mps):
    header = "{'descr': '<c16', 'fortran_order': False, 'shape': (4000,), }".ljust(117) + "\n"
    body = b"".join(struct.pack("<dd", v.real, v.imag) for v in generate_baseband(approach_mps))
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + body)
    return CW_OPTIONS


def write_npz(path, approach_mps):
    np.savez_compressed(
        path,
        chirps=generate_beat(4.0, approach_mps, np.arange(500) / 2000, carrier_hz=10e9, bandwidth_hz=5e8, samples=32),
    )
    return {"carrier_hz": 10e9, "chirp_time_s": 5e-4, "bandwidth_hz": 5e8, "samples_per_chirp": 32}


def write_mat5(path, approach_mps):
    savemat(path, {"iq": generate_baseband(approach_mps), "rate": 4000, "note": "text"})
    return CW_OPTIONS


def write_mat73(path, approach_mps):
    """HDF5 behind a 512-byte header, with complex numbers as a compound type."""
    values = generate_baseband(approach_mps).view([("real", "<f8"), ("imag", "<f8")])
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("iq", data=values[:, None]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return CW_OPTIONS


def write_image(path, approach_mps, colormap="jet"):
    levels = np.tile(np.exp(-(((np.arange(64) - 32) * 0.1 - approach_mps) ** 2) / 0.1)[::-1, None], 40)
    Image.fromarray(colormaps[colormap](levels, bytes=True)[..., :3]).save(path)
    return SPECTROGRAM_OPTIONS


def write_idrad(path, approach_mps, shape=(-1, 256, 256)):
    """Its authors' column order has receding targets above the middle."""
    times_s = np.arange(3)[:, None] / 15 + np.arange(256) * 256e-6
    frames = np.round(
        1000 * generate_beat(4.0, approach_mps, times_s, carrier_hz=77e9, bandwidth_hz=1.5e9, samples=256).real
    ).astype("<i2")
    frames[..., 0] = np.arange(256)
    with h5py.File(path, "w") as file:
        file["radar"] = frames.reshape(shape)
    return {}


WRITER_BY_FILE_NAME = {
    "walk.dat": write_glasgow,
    "walk.bin": write_dca1000,
    "walk.wav": write_wav,
    "walk.npy": write_npy,
    "walk.npz": write_npz,
    "v5.mat": write_mat5,
    "v73.mat": write_mat73,
    "walk.png": write_image,
}
