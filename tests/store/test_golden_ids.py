"""IDs name stored files, so a change to any of these values orphans users' results."""

from dataclasses import replace

import pytest

from gaitbench.data.protocols import Segment
from gaitbench.data.recording import Recording
from gaitbench.data.simulator import SimulatedWalk
from gaitbench.data.splits import Split, TrainValidationSplit
from gaitbench.radar.grid import Grid
from gaitbench.store.keys import ExperimentKey
from gaitbench.workflows.planning import compute_split_id
from tests.support import make_experiment


def test_simulated_recording_digest():
    assert SimulatedWalk(1, 2, 0).to_recording().digest == "113692102d4bb3d5"


def test_split_id():
    recordings = {digest: Recording(f"{digest}.npy", "ann", None, digest=digest) for digest in "abc"}
    train, valid, test = ([Segment(digest, "ann", 0, 100)] for digest in recordings)
    split = Split([TrainValidationSplit(train, valid)], train + valid, test, [])
    assert compute_split_id(split, recordings, Grid((-1.0, 0.0, 1.0), 20.0)) == "221d78b7ca5418fc"


def test_benchmark_and_experiment_ids_survive_storage():
    experiment = ExperimentKey.from_dict(make_experiment().to_dict())
    assert (experiment.benchmark.id, experiment.id) == ("46eb698c51513e7c", "aeba4db227b3e870")


@pytest.mark.parametrize(
    "change",
    [{"model": "dsda"}, {"model_version": "2"}, {"training_version": 2}, {"space": {}}, {"seed": 1}, {"cv": 2}],
    ids=lambda change: next(iter(change)),
)
def test_each_part_of_an_experiment_changes_its_id(change):
    assert make_experiment(**change).id != make_experiment().id


def test_benchmark_id_follows_the_splits_and_not_the_directory_name():
    benchmark = make_experiment().benchmark
    assert replace(benchmark, dataset="renamed").id == benchmark.id
    changes = [{"split_ids": {1: "x"}}, {"split_ids": {2: "0123"}}, {"clip_s": 2.0}, {"preprocessing_version": 2}]
    assert len({benchmark.id, *(replace(benchmark, **change).id for change in changes)}) == 1 + len(changes)
