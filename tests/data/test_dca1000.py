import json
import struct
from pathlib import Path

import numpy as np
import pytest

from gaitbench.data import dca1000_stream
from gaitbench.errors import UserError
from tests.data import formats
from tests.data.test_readers import get_peak_velocity_mps, read_spectrogram
from tests.support import open_test_dataset

CAPTURE, CONFIG = Path("data/ann/walk.bin"), Path("data/ann/walk.cfg")
CHIRP_BYTES = 16 * 2 * 4


@pytest.fixture
def expected_db(monkeypatch):
    monkeypatch.setattr(dca1000_stream, "CHUNK_SIZE_BYTES", 5000)  # Chunks end inside packets, chirps and frames.
    monkeypatch.setattr(dca1000_stream, "MAX_REORDERING_BYTES", 3000)
    CAPTURE.parent.mkdir(parents=True)
    formats.write_dca1000(CAPTURE, 1.5, lanes=2, transmitters=2, receivers=2)
    return read_spectrogram(CAPTURE).db


def add_packet_headers(content):
    payloads = [(start, content[start : start + 1456]) for start in range(0, len(content), 1456)]
    packets = [struct.pack("<IIIH", start // 1456 + 1, len(data), start, 0) + data for start, data in payloads]
    packets[3], packets[4] = packets[4], packets[3]
    return b"".join(packets)


def add_lvds_headers(content):
    header = bytes.fromhex("dc0adc0ada0cda0c").ljust(64, b"\x0f")
    return b"".join(header + content[start : start + CHIRP_BYTES] for start in range(0, len(content), CHIRP_BYTES))


def add_idle_lanes(content):
    words = np.frombuffer(content, "<i2").reshape(-1, 2)
    return np.hstack([words, np.full_like(words, -1)]).tobytes()


@pytest.mark.parametrize(
    "encode",
    [
        add_packet_headers,
        add_lvds_headers,
        add_idle_lanes,
        lambda content: add_packet_headers(add_lvds_headers(content)),
        lambda content: content + content[:1456],
    ],
)
def test_headers_idle_lanes_and_a_partial_frame_do_not_change_the_result(expected_db, encode):
    CAPTURE.write_bytes(encode(CAPTURE.read_bytes()))
    np.testing.assert_allclose(read_spectrogram(CAPTURE).db, expected_db, atol=1e-3)


def test_q_first_is_read_from_the_config_except_in_version_1(expected_db):
    CAPTURE.write_bytes(np.fromfile(CAPTURE, "<i2").reshape(-1, 2, 2)[:, ::-1].tobytes())
    CONFIG.write_text(CONFIG.read_text() + "adcbufCfg -1 0 1 1 1\n")
    for options in ({}, {"swap_iq": True}):
        np.testing.assert_allclose(read_spectrogram(CAPTURE, options).db, expected_db, atol=0.05)
    assert get_peak_velocity_mps(read_spectrogram(CAPTURE, preprocessing_version=1)) == pytest.approx(-1.5, abs=0.11)


def test_four_lanes_with_two_receivers():
    formats.write_dca1000(Path("walk.bin"), 1.5, lanes=4, transmitters=1, receivers=4)
    words = np.fromfile("walk.bin", "<i2").reshape(-1, 4)
    (words * np.int16([1, 0, 1, 0])).tofile("walk.bin")
    spectrogram = read_spectrogram("walk.bin", receivers=2)
    assert (get_peak_velocity_mps(spectrogram), spectrogram.duration_s) == pytest.approx((1.5, 0.32), abs=0.06)


def test_parts_are_one_recording_and_count_towards_its_digest(expected_db):
    content, parts = CAPTURE.read_bytes(), [CAPTURE.with_stem(f"walk_Raw_{index}") for index in range(2)]
    parts[0].write_bytes(content[:2912])
    parts[1].write_bytes(content[2912:])
    assert [recording.file for recording in open_test_dataset("data").recordings] == ["ann/walk.bin"]
    CAPTURE.unlink()
    [recording] = open_test_dataset("data").recordings
    np.testing.assert_allclose(read_spectrogram(recording.source).db, expected_db, atol=1e-3)
    parts[1].write_bytes(content[2912:-16])
    assert open_test_dataset("data").recordings[0].digest != recording.digest


def test_a_config_in_the_parent_directory_needs_the_cfg_option(expected_db):
    CONFIG.rename("data/other.cfg")
    with pytest.raises(UserError, match="or set cfg"):
        read_spectrogram(CAPTURE)
    np.testing.assert_array_equal(read_spectrogram(CAPTURE, cfg="data/other.cfg").db, expected_db)


def test_mmwave_studio_json_equals_the_cfg(expected_db):
    profile = {"startFreqConst_GHz": 77, "idleTimeConst_usec": 60, "adcStartTimeConst_usec": 6, "rampEndTime_usec": 40}
    profile |= {"freqSlopeConst_MHz_usec": 20, "numAdcSamples": 16, "digOutSampleRate": 1000}
    rf_config = {
        "rlProfiles": [{"rlProfileCfg_t": profile}],
        "rlFrameCfg_t": {"chirpStartIdx": 0, "chirpEndIdx": 1, "numLoops": 32, "framePeriodicity_msec": 40},
        "rlChanCfg_t": {"rxChannelEn": "0x3"},
        "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": 2, "b2AdcOutFmt": 1}},
    }
    capture_config = {"rlDevDataFmtCfg_t": {"iqSwapSel": 0, "chInterleave": 1}, "rlDevLaneEnable_t": {"laneEn": "0x3"}}
    document = {"mmWaveDevices": [{"rfConfig": rf_config, "rawDataCaptureConfig": capture_config}]}
    CONFIG.rename(CONFIG.with_name("device.mmwave.json")).write_text(json.dumps(document))
    np.testing.assert_array_equal(read_spectrogram(CAPTURE).db, expected_db)


def test_xwrl_capture():
    Path("walk.cfg").write_text(
        "channelCfg 7 3 0\nchirpComnCfg 50 0 0 64 4 40 1\nchirpTimingCfg 7 0 0 25 60\nframeCfg 2 0 400 32 50 0\n"
    )
    times_s = np.arange(4)[:, None] / 20 + np.arange(64) * 200e-6
    beat = formats.generate_beat(3.0, -1.5, times_s, carrier_hz=60.4e9, bandwidth_hz=8e8, samples=64).real
    samples = np.repeat(np.round(900 * beat).astype(int), 3).reshape(-1, 4)
    # A group's 48 bits, from the last sample's lowest, go to the 4 words in turn.
    bits = (samples[:, ::-1, None] >> np.arange(12) & 1).reshape(-1, 12, 4)
    (bits << np.arange(12)[:, None]).sum(1).astype("<i2").tofile("walk.bin")
    assert get_peak_velocity_mps(read_spectrogram("walk.bin")) == pytest.approx(-1.5, abs=0.051)
