import logging

import pytest

from gaitbench.data.cohorts import choose_cohorts
from gaitbench.data.dates import normalize_dates
from gaitbench.data.recording import Dataset, Recording
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS
from tests.support import open_test_dataset, write_dataset, write_manifest


def make_dataset(*days_by_person):
    """Each argument is one person, with one character per recording: its day, or a space for none."""
    recordings = [
        Recording(f"p{person}-{index}", f"p{person}", None, day.strip() or None, digest=f"{person}-{index}")
        for person, days in enumerate(days_by_person)
        for index, day in enumerate(days)
    ]
    return Dataset("generated", recordings)


def choose_default(dataset, targets=(), protocol=None):
    return choose_cohorts(dataset, protocol=protocol, targets=targets, folds=[1], seed=0, progress=LOGGING_PROGRESS)


def open_with_days(heading, days):
    directory = write_dataset("data", people="a", walks=len(days))
    rows = [{"file": f"p0-{index}.npy", "person": "a", heading: day} for index, day in enumerate(days)]
    write_manifest(directory, rows)
    return open_test_dataset(directory)


@pytest.mark.parametrize(
    ("days_by_person", "targets", "expected_protocol", "expected_size"),
    [
        (["123", "1122"], [], "held-out-day", 2),
        (["123", "123", "123", "111", "111"], [], "held-out-day", 3),
        (["123", "123", "111", "111", "111"], [], "held-out-recording", 5),
        (["123", "123", "111", "111", "111"], [2], "held-out-day", 2),
        (["123", "123", "123", "111", "111"], [2, 4], "held-out-recording", 4),
        (["123", "111"], [], "held-out-recording", 2),
        (["111", "222"], [], "held-out-recording", 2),
        (["1", "2"], [], "time-blocks", 2),
    ],
)
def test_default_protocol_is_the_strictest_for_the_cohort(days_by_person, targets, expected_protocol, expected_size):
    dataset = make_dataset(*days_by_person)
    protocol, cohorts = choose_default(dataset, targets)
    assert (protocol, len(cohorts[-1])) == (expected_protocol, expected_size)
    assert choose_default(dataset, targets, "shuffled-clips")[1] == cohorts


@pytest.mark.parametrize("targets", [[], [2]])
def test_notes_name_excluded_people_and_undated_recordings(caplog, targets):
    with caplog.at_level(logging.WARNING):
        assert choose_default(make_dataset("123", "123 ", "111"), targets) == ("held-out-day", [["p0", "p1"]])
    assert caplog.messages == [
        "Left out, as held-out-day needs three days, or two days of two recordings: p2.",
        "Left out, as held-out-day needs each recording's day: p1-3.",
    ]


def test_note_says_when_the_default_mixes_days(caplog):
    choose_default(make_dataset("123", "123", "111", "111", "111"))
    assert "--protocol held-out-day tests on another day, for the 2 people" in caplog.text


def test_held_out_day_without_days_is_refused():
    with pytest.raises(UserError, match="p0-0 has no day"):
        choose_default(make_dataset("   ", "   "), protocol="held-out-day")


@pytest.mark.parametrize("heading", ["day", "date", "Date"])
def test_spellings_of_a_date_are_one_day(heading):
    dataset = open_with_days(heading, ["2024-03-01 10:15", "1/3/2024", "2024-03-01"])
    assert not dataset.problems and [recording.day for recording in dataset.recordings] == ["2024-03-01"] * 3


def test_ambiguous_date_is_a_problem_of_the_data_set():
    [problem] = open_with_days("day", ["1/3/2024", "2/3/2024"]).problems
    assert "'1/3/2024' may be 2024-03-01 or 2024-01-03" in problem


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-01T23:15:00-08:00", "2024/3/1", "20240301", "20240301_101500", "2024_03_01_10-15-00"),
        *("2024年3月1日", "1 March 2024", "Fri, Mar 1, 2024 10:15 AM", "01-Mar-24", "1-Mar", "45352", "45352.43"),
        *("01.03.2024 10.15", "3/1/24"),
    ],
)
def test_date_spelling_is_normalized(cell):
    assert normalize_dates([cell, "2024-03-01"])[cell] == "2024-03-01"


@pytest.mark.parametrize(("other", "expected"), [("13/3/2024", "2024-03-01"), ("1/13/2024", "2024-01-03")])
def test_field_above_twelve_determines_the_order_for_the_column(other, expected):
    assert normalize_dates(["1/3/2024", other])["1/3/2024"] == expected


def test_dates_without_a_year_are_normalized():
    assert set(normalize_dates(["1-Mar", "March 1 10:15"]).values()) == {"03-01"}


def test_free_text_is_not_a_date():
    assert normalize_dates(["monday", "Tue", "day1", "day 2", "1", "12", "may", "1.5", "2024", "211130"]) == {}


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1/3/2024", "2024-05-06"], "may be"),
        (["1/3/2024", "2024-03-01", "2024-01-03"], "may be"),
        (["1/3/2024", "13/3/2024", "3/14/2024"], "may be"),
        (["31/02/2024"], "not a valid date"),
        (["1-Mar", "2023-03-01", "2024-03-01"], "has no year"),
        (["monday 10:15"], "has a time, but no date"),
    ],
)
def test_undetermined_date_is_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        normalize_dates(cells)
