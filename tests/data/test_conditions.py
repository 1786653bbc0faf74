from pathlib import Path
from types import SimpleNamespace

import pytest

from gaitbench.config.options import parse_options
from gaitbench.config.suite import load_suite
from gaitbench.data.cohorts import choose_hold_out_cohorts
from gaitbench.data.conditions import filter_dataset
from gaitbench.data.hold_out import parse_hold_out
from gaitbench.data.recording import Dataset, Recording
from gaitbench.data.splits import make_split
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.radar.clip_spec import ClipSpec


def make_dataset(gaits_by_person, group_size=1):
    """A recording per gait. Its ID is the person and its index."""
    recordings = [
        Recording(
            f"{person}{index}",
            person,
            Path(),
            day=f"day{index % 2}",
            digest=f"{person}{index}",
            group=str(index // group_size) if group_size > 1 else None,
            conditions={"Gait": gait} if gait else {},
        )
        for person, gaits in gaits_by_person.items()
        for index, gait in enumerate(gaits)
    ]
    return Dataset("lab", recordings)


def split_dataset(dataset, text, fold=None, **options):
    """Return the IDs of the first person's training, validation, refit and test recordings."""
    hold_out, ids = parse_hold_out(dataset, text, None), [recording.id for recording in dataset.recordings]
    split = make_split(
        list(dataset.group_by_person().values()),
        hold_out.protocol,
        SimpleNamespace(frame_counts=dict.fromkeys(ids, 100), content_hashes={key: key for key in ids}),
        ClipSpec(3, 0.5, 20),
        fold=fold or hold_out.folds[0],
        seed=0,
        cv=None,
        train_share=1,
        **options,
    )
    parts = split.validations[0].train, split.validations[0].valid, split.refit, split.test
    return [" ".join(sorted(s.recording_id for s in part if s.person == "a")) for part in parts]


def test_where_joins_values_with_or_and_columns_with_and():
    dataset = make_dataset({"a": ["walk", "run", "stride", " WALK", None, "walk"], "b": ["walk"]})
    filtered, filters = filter_dataset(dataset, ["gait=Walk", "GAIT = run", "day=day1", "person=a"])
    assert [recording.id for recording in filtered.recordings] == ["a1", "a3", "a5"]
    assert filters == ("Gait=run|walk", "day=day1", "person=a")
    assert len(dataset.recordings) == 7


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (["gate=walk"], "no condition 'gate'. Choose from day, Gait, person."),
        (["gait=wlak"], "no recording has the Gait 'wlak'. Choose from run, walk."),
        (["gait"], "needs a value, as in --where Gait=run"),
        (["gait=run", "day=day0"], "no recording has Gait=run and day=day0"),
    ],
)
def test_invalid_filter_lists_the_valid_names(where, message):
    with pytest.raises(UserError, match=message):
        filter_dataset(make_dataset({"a": ["walk", "run"]}), where)


@pytest.mark.parametrize(
    ("text", "folds", "message"),
    [
        ("gate", None, "Choose from day, Gait."),
        ("gait=rnu", None, "Choose from run, walk."),
        ("gait=run", [1], "is one fold"),
        ("gait", [3], "has 2, one per value"),
    ],
)
def test_invalid_hold_out_lists_the_valid_names(text, folds, message):
    with pytest.raises(UserError, match=message):
        parse_hold_out(make_dataset({"a": ["walk", "run"]}), text, folds)


def test_validation_holds_out_another_value_where_there_is_one():
    gaits = ["run", "run", "stride", "stride", "walk", "Run ", None, "n/a"]
    dataset = make_dataset({"a": gaits, "b": gaits})
    assert split_dataset(dataset, "gait=run") == ["a4", "a2 a3", "a2 a3 a4", "a0 a1 a5"]
    assert split_dataset(dataset, "gait", fold=3) == ["a2 a3", "a0 a1 a5", "a0 a1 a2 a3 a5", "a4"]
    assert parse_hold_out(dataset, "gait", None).tested_values == {1: "run", 2: "stride", 3: "walk"}


def test_numbers_are_compared_and_ordered_by_value():
    gaits = ["45", "-90", "45.0", "4.5E+01", "-5", "100"]
    dataset = make_dataset({"a": gaits, "b": gaits})
    assert parse_hold_out(dataset, "gait", None).values == ["-90", "-5", "45", "100"]
    assert split_dataset(dataset, "gait=45.00")[3] == "a0 a2 a3"


def test_validation_takes_training_recordings_where_there_is_no_other_value():
    gaits = ["walk"] * 4 + ["run"]
    assert split_dataset(make_dataset({"a": gaits, "b": gaits}), "gait=run") == ["a1 a2 a3", "a0", "a0 a1 a2 a3", "a4"]


def test_group_with_both_values_stays_on_one_side():
    dataset = make_dataset({"a": ["left", "right"] * 4, "b": ["left", "right"] * 4}, group_size=2)
    assert split_dataset(dataset, "gait=right") == ["a4", "a2", "a2 a4", "a1 a7"]


def test_people_without_the_tested_value_are_left_out(caplog):
    dataset = make_dataset({"a": ["walk", "walk", "run"], "b": ["walk"] * 3, "c": ["walk", "walk", "run", None]})
    hold_out = parse_hold_out(dataset, "gait=run", None)
    assert choose_hold_out_cohorts(dataset, hold_out, targets=(), seed=0, progress=LOGGING_PROGRESS) == [["a", "c"]]
    assert "and two without: b." in caplog.text and "each recording's Gait: c3." in caplog.text
    with pytest.raises(UserError, match="only 2 of the 3"):
        choose_hold_out_cohorts(dataset, hold_out, targets=(3,), seed=0, progress=LOGGING_PROGRESS)


def test_train_recordings_limits_only_training_and_counts_a_group_once():
    gaits = ["walk"] * 8 + ["run"] * 2
    dataset = make_dataset({"a": gaits, "b": gaits}, group_size=2)
    assert split_dataset(dataset, "gait=run", train_recordings=1) == ["a2 a3", "a0 a1", "a0 a1", "a8 a9"]


def test_suite_sets_conditions_and_sweeps():
    Path("suite.yaml").write_text(
        "where: {day: [2024-05-01, 2024-05-02], angle: 30}\nhold_out: {coat: yes}\nclip: [1s, 2s]\n"
        "train_recordings: [5, 1]\nentries: [{model: tcn}]"
    )
    suite = load_suite("suite.yaml")
    options = parse_options(suite.merge_options({}, is_idrad=False))
    assert options.where == ("day=2024-05-01", "day=2024-05-02", "angle=30")
    assert (options.hold_out, options.clip, options.train_recordings) == ("coat=yes", ("1s", "2s"), (1, 5))
    assert parse_options(suite.merge_options({"protocol": "given"}, is_idrad=False)).hold_out is None
    with pytest.raises(UserError, match="Remove --protocol given"):
        parse_options({"hold_out": "coat", "protocol": "given"})
