import csv
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from gaitbench import api
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.cohorts import get_default_protocol
from gaitbench.data.layouts import glasgow, manifest
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.spectrograms import load_spectrograms
from gaitbench.data.writers import WRITERS
from gaitbench.errors import UserError
from tests.support import invoke_cli, make_spectrogram, open_test_dataset, write_dataset

MANIFEST = """file,person,frame_rate_hz,velocity_step_mps,split
José/one.npy,José,38.4,0.25,train
007/one.npy,007,38.4,0.25,test
7/one.npy,7,38.4,0.25,valid
"""
MANIFEST_VARIANTS = {
    "bom": MANIFEST.encode("utf-8-sig"),
    "windows": MANIFEST.replace("\n", "\r\n").replace("/", "\\").encode(),
    "tabs": MANIFEST.replace(",", "\t").encode(),
    "semicolons": MANIFEST.replace(",", ";").replace("38.4", "38,4").replace("0.25", "0,25").encode(),
    "headings": MANIFEST.replace("file,person,frame_rate_hz", " File ,PERSON, Frame rate (Hz)").encode(),
    "title and empty rows": ("Walks, spring\n\n" + MANIFEST.replace("train\n", "Train\n,,,,\n\n")).encode(),
    "decomposed accents": unicodedata.normalize("NFD", MANIFEST).encode(),
    "letter case of files": MANIFEST.replace("one.npy", "One.NPY").encode(),
    "other columns": MANIFEST.replace("\n", ",remark,\n").encode(),
}


def open_with_manifest(content):
    for i, person in enumerate(("José", "007", "7")):
        Path("data", person).mkdir(parents=True, exist_ok=True)
        np.save(f"data/{person}/one.npy", make_spectrogram(i, np.random.default_rng(i)).T)
    Path("data/recordings.csv").write_bytes(content)
    return open_test_dataset("data")


@pytest.mark.parametrize("variant", MANIFEST_VARIANTS)
def test_manifest_variants_parse_to_the_same_recordings(variant):
    def summarize_dataset(dataset):
        return dataset.problems, [(r.file.lower(), r.person, r.split, r.options, r.digest) for r in dataset.recordings]

    expected = open_with_manifest(MANIFEST.encode())
    assert list(expected.group_by_person()) == ["José", "007", "7"]
    assert summarize_dataset(open_with_manifest(MANIFEST_VARIANTS[variant])) == summarize_dataset(expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("38.4,0.25,test", '"1,000",0.25,test', "line 3: frame_rate_hz '1,000' may be a decimal"),
        ("38.4,0.25,test", "38,4,0,25,test", "line 3: it has 7 cells for 5 columns"),
        (",test", ",exam", "split 'exam' is not one of"),
        (",007,", ",,", "line 3: its person is empty"),
        (",007,", ",josé,", "may be one person or two"),
        ("007/one", "007/two", "007/two.npy: there is no such file"),
    ],
)
def test_manifest_error_reports_its_cause(old, new, cause):
    [problem] = open_with_manifest(MANIFEST.replace(old, new).encode()).problems
    assert cause in problem


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("cp1250", 2), ("utf-16", 1)])
def test_manifest_in_another_encoding_is_refused_with_instructions(encoding, line):
    with pytest.raises(UserError, match=f"line {line}: the text is not UTF-8.*CSV UTF-8"):
        open_with_manifest(MANIFEST.encode(encoding))


@pytest.mark.parametrize("name", ["Dvořák", "Иван", "王芳"])
def test_utf8_names_are_unchanged(name):
    assert open_with_manifest(MANIFEST.replace(",José,", f",{name},").encode()).recordings[0].person == name


def test_missing_files_do_not_each_scan_the_directory(monkeypatch):
    directory, normalized_names = write_dataset("data", walks=25), []
    (directory / "recordings.csv").write_text("file,person\n" + "".join(f"{i}.npy,a\n" for i in range(100)))
    monkeypatch.setattr(manifest, "_normalize_file_name", lambda name: normalized_names.append(name) or name)
    assert len(open_test_dataset(directory).problems) == 100
    assert len(normalized_names) <= 201


def test_manifest_over_the_row_limit_is_refused_before_resolving_paths(monkeypatch):
    monkeypatch.delattr(manifest, "_make_path_resolver")
    with pytest.raises(UserError, match="more rows than the limit of 100,000"):
        open_with_manifest(b"file,person\n" + b"a.npy,a\n" * 100_001)


def test_glasgow_file_names_parse_to_312_recordings_of_106_people(real_walks):
    names = (real_walks / "archive-listing.txt").read_text().splitlines()
    for name in names:
        if Path(name).suffix in (".dat", ".pdf", ".m"):
            Path("archive", name).parent.mkdir(parents=True, exist_ok=True)
            Path("archive", name).touch()
    dataset = glasgow.scan_directory(Path("archive"))
    with (real_walks / "recordings.csv").open() as file:
        expected = {row["source"]: (row["person"], row["site"]) for row in csv.DictReader(file)}
    assert {r.file: (r.person, r.site) for r in dataset.recordings} == expected
    assert (len(dataset.recordings), len(dataset.group_by_person())) == (312, 106)


def test_person_directories_with_one_recording_each_default_to_time_blocks():
    for i, person in enumerate(("Ann", "Bo")):
        Path("data", person).mkdir(parents=True)
        np.save(f"data/{person}/long.npy", make_spectrogram(i, np.random.default_rng(i), 900).T)
    Path("data/Bo/notes.txt").write_text("no recording")
    dataset = open_test_dataset("data", options=ReadOptions(frame_rate_hz=20, velocity_step_mps=0.25))
    assert [(r.file, r.person) for r in dataset.recordings] == [("Ann/long.npy", "Ann"), ("Bo/long.npy", "Bo")]
    assert dataset.notes == ["Bo/notes.txt is left out: its format is unknown"]
    assert get_default_protocol(dataset) == "time-blocks"


def test_identical_recordings_count_once_or_are_a_problem():
    directory = write_dataset("data")
    shutil.copy(directory / "p0-0.npy", directory / "p0-1.npy")
    shutil.copy(directory / "p1-0.npy", directory / "p2-0.npy")
    dataset = open_test_dataset(directory)
    assert len({r.digest for r in dataset.recordings}) == len(dataset.recordings) == 10
    assert dataset.notes == ["p0-1.npy is left out: it is identical to p0-0.npy"]
    assert "p2-0.npy is identical to p1-0.npy, but has another person" in dataset.problems[0]


def test_data_check_lists_all_problems():
    directory = write_dataset("data")
    (directory / "p0-0.npy").unlink()
    (directory / "p1-0.npy").write_bytes(b"")
    (directory / "p2-0.npy").write_bytes((directory / "p2-0.npy").read_bytes()[:500])
    np.save(directory / "p3-0.npy", np.full((16, 100), np.inf))
    result = invoke_cli("data", "check", directory)
    assert result.exit_code == 2 and all(f"- p{i}-0.npy: " in result.stderr for i in range(4))
    assert "4 people, 10 recordings, 40 s" in result.stdout
    assert Path("gaitbench-workspace/contact-sheet.png").read_bytes().startswith(b"\x89PNG")


def test_cache_recomputes_corrupt_and_stale_entries():
    directory, cache = write_dataset("data"), SpectrogramCache(Path("cache").absolute())

    def load_first():
        recordings = open_test_dataset(directory).recordings
        return load_spectrograms(recordings, [128], cache).load(
            next(r for r in recordings if r.file == "p0-0.npy"), 128
        )

    original = load_first()
    for entry in cache.directory.glob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:-900])
    np.testing.assert_array_equal(load_first(), original)
    np.save(directory / "p0-0.npy", original.T + 1)
    np.testing.assert_array_equal(load_first(), original + 1)


@pytest.mark.parametrize("file_format", WRITERS)
def test_simulated_files_read_back_as_the_same_walk(file_format):
    def compute_mean_velocity_mps(directory):
        dataset = open_test_dataset(directory)
        assert dataset.simulated and not dataset.problems and len(dataset.group_by_person()) == 2
        spectrogram = SpectrogramCache(Path("cache")).load(dataset.recordings[0], 128)
        power = 10 ** (spectrogram.db / 10) if file_format != "idrad" else spectrogram.db - spectrogram.db.min()
        return (power @ spectrogram.grid.velocity_mps).sum() / power.sum()

    directories = [
        api.simulate_data(f"data{i}", kind, 2, 1, 1, "1s", seed=1) for i, kind in enumerate((file_format, "npy"))
    ]
    actual, reference = (
        compute_mean_velocity_mps(directories[0]),
        api.spectrogram(
            directories[1] / "s001/day1-walk1.npy", read=ReadOptions(carrier_hz=5.8e9, sample_rate_hz=1000)
        ),
    )
    expected = (10 ** (reference.db / 10) @ reference.grid.velocity_mps).sum() / (10 ** (reference.db / 10)).sum()
    assert abs(expected) > 0.5 and actual == pytest.approx(expected, abs=0.35)
    with pytest.raises(UserError, match="not empty"):
        api.simulate_data(directories[0])


@pytest.mark.parametrize("cell", ['"1,500.5"', '"1.500,5"', "1 500.5", "1.5005e3"])
def test_number_with_thousands_separators_is_parsed(cell):
    assert open_with_manifest(MANIFEST.replace("38.4", cell).encode()).recordings[0].options.frame_rate_hz == 1500.5


def test_single_file_spectrogram_uses_manifest_options():
    open_with_manifest(MANIFEST.encode())
    assert invoke_cli("spectrogram", "data/007/one.npy", "-o", "one.png").exit_code == 0
    assert api.spectrogram("data/007/one.npy").grid.frame_rate_hz == 38.4
