"""Parses the configuration of a Texas Instruments radar: an SDK .cfg file or mmWave Studio's JSON."""

import json
import re
from dataclasses import replace
from pathlib import Path

from gaitbench.data.read_options import ReadOptions
from gaitbench.data.text_files import read_text

CONFIG_SUFFIXES = (".cfg", ".mmwave.json")
ADC_BITS_BY_CODE = {0: 12, 1: 14, 2: 16}
XWRL_BASE_RATE_MSPS = 100


def _parse_command(lines: list[list[str]], command: str, argument_count: int) -> list[float]:
    """Return the first `argument_count` numbers of `command`, which must have one distinct line in `lines`."""
    variants = {tuple(words[1 : argument_count + 1]) for words in lines if words[0] == command.lower()}
    if len(variants) != 1 or len(next(iter(variants))) < argument_count:
        raise ValueError(f"it needs exactly one {command} line, with {argument_count} numbers or more")
    return [float(int(word, 16)) if word.startswith("0x") else float(word) for word in variants.pop()]


def _build_sweep_options(
    *, start_ghz: float, slope_mhz_per_us: float, adc_start_us: float, sample_count: float, rate_ksps: float
) -> ReadOptions:
    sampled_us = sample_count / rate_ksps * 1000
    return ReadOptions(
        carrier_hz=start_ghz * 1e9 + slope_mhz_per_us * 1e6 * (adc_start_us + sampled_us / 2),
        bandwidth_hz=slope_mhz_per_us * 1e6 * sampled_us,
        samples_per_chirp=int(sample_count),
    )


def _parse_xwrl_cfg(lines: list[list[str]]) -> ReadOptions:
    rate_divider, _, _, sample_count, mimo_pattern, ramp_us = _parse_command(lines, "chirpComnCfg", 6)
    idle_us, skipped_samples, _, slope_mhz_per_us, start_ghz = _parse_command(lines, "chirpTimingCfg", 5)
    chirps_per_burst, accumulated_chirps, burst_us, burst_count, frame_ms = _parse_command(lines, "frameCfg", 5)
    receiver_mask, transmitter_mask = _parse_command(lines, "channelCfg", 2)
    transmitter_count = int(transmitter_mask).bit_count() if mimo_pattern else 1
    if burst_count == 1:
        chirp_time_us = (idle_us + ramp_us) * max(1, accumulated_chirps)
    elif chirps_per_burst == transmitter_count:
        chirp_time_us = burst_us / transmitter_count
    else:
        raise ValueError("its frameCfg has several bursts of several loops, so the loops are not uniformly spaced")
    rate_msps = XWRL_BASE_RATE_MSPS / rate_divider
    return replace(
        _build_sweep_options(
            start_ghz=start_ghz,
            slope_mhz_per_us=slope_mhz_per_us,
            adc_start_us=skipped_samples / rate_msps,
            sample_count=sample_count,
            rate_ksps=rate_msps * 1000,
        ),
        chirp_time_s=chirp_time_us / 1e6,
        frame_rate_hz=1000 / frame_ms,
        receivers=int(receiver_mask).bit_count(),
        transmitters=transmitter_count,
        loops=int(chirps_per_burst * burst_count) // transmitter_count,
        lanes=4,
        adc_format="rdif",
        adc_bits=12,
        iq_order="iq",
    )


def parse_cfg(text: str) -> ReadOptions:
    """Return the options that the commands in `text` determine."""
    lines = [re.split("[%#]", line)[0].split() for line in text.lower().splitlines()]
    lines = [words for words in lines if words]
    last_arguments = {words[0]: words[1:] for words in lines}
    if "chirpcomncfg" in last_arguments:
        return _parse_xwrl_cfg(lines)
    profile = _parse_command(lines, "profileCfg", 11)
    _, start_ghz, idle_us, adc_start_us, ramp_us, _, _, slope_mhz_per_us, _, sample_count, rate_ksps = profile
    first_chirp, last_chirp, loop_count, _, frame_ms = _parse_command(lines, "frameCfg", 5)
    bits_code, format_code = _parse_command(lines, "adcCfg", 2) if "adccfg" in last_arguments else (2, 1)
    if last_arguments.get("lvdsstreamcfg", [])[2:3] not in ([], ["0"], ["1"]):
        raise ValueError("its lvdsStreamCfg streams more than ADC samples; only data format 1 is read")
    # SDK 1 has no leading subframe index, so the sample swap is found from the end.
    is_q_first = last_arguments.get("adcbufcfg", [])[-3:-2] == ["1"]
    chip = re.search(r"[aix]wr(12|14|22|16|18|64|68)", text.lower())
    return replace(
        _build_sweep_options(
            start_ghz=start_ghz,
            slope_mhz_per_us=slope_mhz_per_us,
            adc_start_us=adc_start_us,
            sample_count=sample_count,
            rate_ksps=rate_ksps,
        ),
        chirp_time_s=(idle_us + ramp_us) / 1e6,
        frame_rate_hz=1000 / frame_ms,
        receivers=int(_parse_command(lines, "channelCfg", 1)[0]).bit_count(),
        transmitters=int(last_chirp - first_chirp) + 1,
        loops=int(loop_count),
        lanes=(4 if chip[1] in ("12", "14", "22") else 2) if chip else None,
        adc_format="complex" if format_code else "real",
        adc_bits=ADC_BITS_BY_CODE[int(bits_code)],
        iq_order="qi" if is_q_first and format_code else "iq",
    )


def parse_studio_json(text: str) -> ReadOptions:
    """Return the options in the `text` of a .mmwave.json file."""
    device = json.loads(text)["mmWaveDevices"][0]
    rf_config, capture_config = device["rfConfig"], device["rawDataCaptureConfig"]
    if len(rf_config["rlProfiles"]) != 1:
        raise ValueError(f"it has {len(rf_config['rlProfiles'])} profiles, but only one is supported")
    profile, frame = rf_config["rlProfiles"][0]["rlProfileCfg_t"], rf_config["rlFrameCfg_t"]
    adc_config, data_format = rf_config["rlAdcOutCfg_t"]["fmt"], capture_config["rlDevDataFmtCfg_t"]
    receiver_count = int(rf_config["rlChanCfg_t"]["rxChannelEn"], 16).bit_count()
    lane_count = int(capture_config["rlDevLaneEnable_t"]["laneEn"], 16).bit_count()
    has_lane_per_receiver = data_format["chInterleave"] == 0 and lane_count == receiver_count
    return replace(
        _build_sweep_options(
            start_ghz=profile["startFreqConst_GHz"],
            slope_mhz_per_us=profile["freqSlopeConst_MHz_usec"],
            adc_start_us=profile["adcStartTimeConst_usec"],
            sample_count=profile["numAdcSamples"],
            rate_ksps=profile["digOutSampleRate"],
        ),
        chirp_time_s=(profile["idleTimeConst_usec"] + profile["rampEndTime_usec"]) / 1e6,
        frame_rate_hz=1000 / frame["framePeriodicity_msec"],
        receivers=receiver_count,
        transmitters=frame["chirpEndIdx"] - frame["chirpStartIdx"] + 1,
        loops=frame["numLoops"],
        lanes=4 if has_lane_per_receiver or lane_count > 2 else 2,
        adc_format="complex" if adc_config["b2AdcOutFmt"] else "real",
        adc_bits=ADC_BITS_BY_CODE[adc_config["b2AdcBits"]],
        iq_order="qi" if data_format["iqSwapSel"] and adc_config["b2AdcOutFmt"] else "iq",
    )


def read_config(path: Path) -> ReadOptions:
    """Return the options in the .cfg or .json file `path`."""
    parse = parse_studio_json if path.suffix.lower() == ".json" else parse_cfg
    try:
        return parse(read_text(path))
    except (LookupError, TypeError) as error:
        raise ValueError(f"its settings in {path.name} have a missing or invalid value: {error}") from error
    except (ValueError, ArithmeticError, OSError) as error:
        raise ValueError(f"its settings in {path.name} cannot be used: {error}") from error
