"""Builds workspaces by writing records, without training."""

import itertools
import json
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from gaitbench.hashing import compute_hash
from gaitbench.store.keys import BenchmarkKey, ExperimentKey
from gaitbench.store.predictions import ClipInfo, serialize_predictions
from gaitbench.store.records import AuditCheck, AuditRecord, Study, TestResult, Trial
from gaitbench.store.workspace import Workspace
from gaitbench.training.fit_record import CurvePoint, FitRecord

PEOPLE = tuple("abcdefg")
CLIPS_PER_RECORDING = 4
_start_times = itertools.count(1_700_000_000, 10)


def create_workspace(path="gaitbench-workspace"):
    workspace = Workspace.open(path)
    with workspace.acquire_write_lock():
        return workspace


def make_benchmark(*, content="recordings", folds=(1,), **fields):
    """Benchmarks with different `content` have the same title and different splits."""
    benchmark = BenchmarkKey(
        split_ids={fold: compute_hash(content, fold, fields) for fold in folds},
        clip_s=3.0,
        hop_s=0.5,
        preprocessing_version=1,
        protocol="held-out-recording",
        train_share=1.0,
        simulated=False,
        dataset="lab",
        data_id=compute_hash(content),
        leaky=False,
        people=PEOPLE,
    )
    return replace(benchmark, **fields)


def make_experiment(model="tcn", benchmark=None, **fields):
    experiment = ExperimentKey(
        benchmark=benchmark or make_benchmark(),
        model=model,
        model_version="1",
        training_version=1,
        label=model,
        space={"layers": [2, 3]},
        seed=0,
        cv=None,
    )
    return replace(experiment, **fields)


def make_fit_record(accuracy):
    names = ("valid_clip_accuracy", "valid_clip_balanced_accuracy", "valid_recording_accuracy", "valid_clip_f1")
    metrics = dict.fromkeys(names, accuracy) | {"train_loss": 1.0, "valid_loss": 1.0}
    return FitRecord(
        status="completed",
        started_at=float(next(_start_times)),
        duration_s=2.0,
        curve=tuple(CurvePoint(stage=stage, elapsed_s=stage, metrics=metrics | {"epoch": stage}) for stage in (1, 2)),
        completed_fraction=1.0,
        parameter_count=1000,
        device="cpu",
    )


def _serialize_test_predictions(benchmark, *, fold, repeat, margin, recording_counts, rng):
    people = benchmark.people
    clips = [
        ClipInfo(f"{person}-{fold}-{index}.npy", compute_hash(person, fold, index), clip_index / 2, person)
        for person, count in zip(people, np.broadcast_to(recording_counts, len(people)), strict=True)
        for index in range(count)
        for clip_index in range(CLIPS_PER_RECORDING)
    ]
    is_true_person = np.array([[clip.person == person for person in people] for clip in clips])
    logits = rng.normal(size=is_true_person.shape) + np.multiply(margin, is_true_person)
    similarities = logits / 10 if benchmark.protocol == "open-set" else None
    log_probabilities = log_softmax(logits, axis=1)
    return serialize_predictions(clips, people, log_probabilities, similarities=similarities, fold=fold, repeat=repeat)


def save_experiment_results(
    workspace, experiment, *, margin=1.0, recording_counts=3, repeat_count=1, extra_settings=None
):
    """Add a trial and its test results to each fold of `experiment`.

    Args:
        workspace: The workspace to write to.
        experiment: Its key.
        margin: Is added to the true person's logit, which has unit noise. One value, or one per person.
        recording_counts: The number of test recordings. One value, or one per person.
        repeat_count: The number of test results per fold.
        extra_settings: Are added to the trial's settings.
    """
    workspace.save_experiment(experiment)
    for fold in experiment.benchmark.folds:
        key = experiment.select_fold(fold)
        study = Study(id=key.id, key=key, has_default_space=True)
        workspace.save_study(study)
        trial_number = workspace.count_trials(study)
        settings = {"layers": 2 + trial_number, "window_size": 64 * (1 + trial_number % 2)} | (extra_settings or {})
        fit = make_fit_record(min(0.5 + trial_number / 100, 0.9))
        workspace.save_trial(study, Trial(number=trial_number, settings=settings, proposed_by="tpe", fit=fit))
        for repeat in range(repeat_count):
            result = TestResult(
                number=workspace.get_next_test_number(),
                study_id=study.id,
                trial_number=trial_number,
                repeat=repeat,
                settings=settings,
                test_set_id=key.benchmark.split_ids[fold],
                budget_s=None,
                fit=make_fit_record(0.0),
                latency_ms=1.0,
                versions={"gaitbench": "0"},
            )
            predictions = _serialize_test_predictions(
                key.benchmark,
                fold=fold,
                repeat=repeat,
                margin=margin,
                recording_counts=recording_counts,
                rng=np.random.default_rng(result.number),
            )
            bundle_files = {"bundle.json": json.dumps({"calibration": []}).encode()}
            attention = {"db": [[0, 1], [1, 0]], "weights": [0.4, 0.6], "velocity_mps": [-1, 1]}
            workspace.save_test_result(result, predictions, bundle_files, attention)


def save_stopped_trials(workspace, experiment, count):
    """Add `count` trials that were stopped early, with random settings, to each fold of `experiment`."""
    rng = np.random.default_rng(count)
    for fold in experiment.benchmark.folds:
        key = experiment.select_fold(fold)
        study = Study(id=key.id, key=key, has_default_space=True)
        workspace.save_study(study)
        first_number = workspace.count_trials(study)
        for number in range(first_number, first_number + count):
            settings = {"layers": int(rng.integers(2, 4)), "window_size": int(rng.choice([64, 128]))}
            fit = replace(make_fit_record(rng.uniform(0.1, 0.2) * settings["layers"] - 0.15), status="stopped")
            workspace.save_trial(study, Trial(number=number, settings=settings, proposed_by="random", fit=fit))


def save_ranking(workspace, benchmark, models, *, stopped_count=0, settings_by_model=None):
    """Add a row per model to the ranking of `benchmark`. Earlier models tend to rank higher."""
    for model, margin in zip(models, np.linspace(2.2, 0.6, len(models)), strict=True):
        experiment = make_experiment(model, benchmark, space={"layers": [2, 3], "window_size": [64, 128]})
        save_stopped_trials(workspace, experiment, stopped_count)
        save_experiment_results(
            workspace, experiment, margin=margin, extra_settings=(settings_by_model or {}).get(model)
        )


def save_audit(workspace, experiment, verdict="PASSED"):
    check = AuditCheck(
        name="held out",
        clip_accuracy=0.7,
        clip_accuracy_low=0.6,
        clip_accuracy_high=0.8,
        recording_accuracy=0.9,
        chance=0.2,
    )
    audit = AuditRecord(
        created_at_ns=next(_start_times) * 10**9,
        experiment_id=experiment.id,
        title=f"Audit of {experiment.model}",
        model=experiment.model,
        checks=(check,),
        passed=True,
        verdict=(verdict,),
        test_set_ids=tuple(experiment.benchmark.split_ids.values()),
    )
    workspace.save_audit(audit, {})
