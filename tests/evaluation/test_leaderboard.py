import shutil

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from gaitbench import api
from gaitbench.data.protocol_names import PROTOCOL_NAMES
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.evaluation.rows import HELD_OUT_BY_PROTOCOL
from tests.evaluation.workspaces import (
    PEOPLE,
    create_workspace,
    make_benchmark,
    make_experiment,
    save_audit,
    save_experiment_results,
)


@pytest.fixture
def workspace():
    return create_workspace()


def list_rows(workspace):
    return [row.to_dict() for row in build_leaderboard(workspace)]


@pytest.mark.parametrize("level", ["clip", "recording"])
def test_scores_equal_those_of_scikit_learn(workspace, level):
    experiment = make_experiment(benchmark=make_benchmark(folds=(1, 2)))
    save_experiment_results(workspace, experiment, margin=0.6, recording_counts=range(1, 8), repeat_count=2)
    [row] = list_rows(workspace)
    table, columns = pl.read_parquet(row["predictions"]), [f"p:{person}" for person in PEOPLE]
    assert len(table) == 2 * 2 * 28 * 4
    if level == "recording":
        table = table.group_by("repeat", "recording", "person").agg(pl.col(columns).log().mean().exp())
    probabilities = table.select(columns).to_numpy()
    probabilities = probabilities / probabilities.sum(1, keepdims=True)
    labels, predicted = table["person"].to_numpy(), np.array(PEOPLE)[probabilities.argmax(1)]
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "precision": metrics.precision_score(labels, predicted, average="macro"),
        "recall": metrics.recall_score(labels, predicted, average="macro"),
        "f1": metrics.f1_score(labels, predicted, average="macro"),
        "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
        "top5": metrics.top_k_accuracy_score(labels, probabilities, k=5),
        "kappa": metrics.cohen_kappa_score(labels, predicted),
    }
    assert {name: row[f"{level}_{name}"] for name in expected} == pytest.approx(expected)


def test_second_seed_or_space_adds_a_row_with_a_unique_label(workspace):
    for fields in ({}, {"seed": 1}, {"space": {"layers": [4]}}):
        save_experiment_results(workspace, make_experiment(**fields))
    save_experiment_results(workspace, make_experiment("dsda"))
    rows = list_rows(workspace)
    labels = {row["label"] for row in rows}
    assert len(labels) == 4 and "dsda" in labels and len({row["ranking"] for row in rows}) == 1
    assert [row["seed"] for row in rows if "seed 1" in row["label"]] == [1]
    assert all(set(row["recording_p"]) == labels - {row["label"]} for row in rows)


def test_another_experiment_on_one_fold_does_not_change_a_row(workspace):
    experiment = make_experiment(benchmark=make_benchmark(folds=(1, 2, 3)))
    save_experiment_results(workspace, experiment)
    save_experiment_results(workspace, make_experiment(benchmark=experiment.select_fold(2).benchmark, seed=1))
    assert [(row["folds"], row["tests"]) for row in list_rows(workspace)] == [([1, 2, 3], [1, 2, 3]), ([2], [4])]


def test_benchmarks_with_one_title_are_ranked_separately(workspace):
    for content in ("first", "second"):
        save_experiment_results(workspace, make_experiment(benchmark=make_benchmark(content=content)))
    first, second = list_rows(workspace)
    assert first["title"] != second["title"] and first["ranking"] != second["ranking"]
    assert first["rank"] == second["rank"] == 1 and not first["recording_p"]


def test_times_tested_counts_every_label_and_audit(workspace):
    for label in ("tcn", "tcn-start"):
        save_experiment_results(workspace, make_experiment(label=label))
    assert [row["times_tested"] for row in list_rows(workspace)] == [2, 2]
    save_audit(workspace, make_experiment())
    assert [row["times_tested"] for row in list_rows(workspace)] == [3, 3]


def test_row_shows_the_latest_test_and_history_lists_all(workspace):
    save_experiment_results(workspace, make_experiment(), margin=20)
    save_audit(workspace, make_experiment())
    save_experiment_results(workspace, make_experiment(), margin=-20)
    assert api.leaderboard().select("tests", "clip_accuracy").rows() == [([2], 0.0)]
    assert api.leaderboard(history=True).select("kind", "test", "recording_accuracy", "current").rows() == [
        ("test", 1, 1.0, False),
        ("audit", None, None, False),
        ("test", 2, 0.0, True),
    ]


def test_deleting_tests_removes_the_row_and_its_cached_scores(workspace):
    save_experiment_results(workspace, make_experiment(), margin=20)
    assert list_rows(workspace)[0]["clip_accuracy"] == 1
    shutil.rmtree(workspace.root / "tests")
    assert list_rows(workspace) == []
    save_experiment_results(workspace, make_experiment(), margin=-20)
    assert [(row["tests"], row["clip_accuracy"]) for row in list_rows(workspace)] == [([1], 0)]


def test_deleted_or_truncated_cache_is_rebuilt(workspace):
    for model in ("tcn", "dsda"):
        save_experiment_results(workspace, make_experiment(model))
    expected = list_rows(workspace)
    for path in workspace.cache_directory.rglob("*.json"):
        path.write_text("{")
    assert list_rows(workspace) == expected
    shutil.rmtree(workspace.cache_directory)
    assert list_rows(workspace) == expected and len(pl.read_parquet(expected[0]["predictions"])) == 7 * 3 * 4


def test_open_set_row_has_an_equal_error_rate(workspace):
    save_experiment_results(workspace, make_experiment(benchmark=make_benchmark(protocol="open-set")), margin=20)
    [row] = list_rows(workspace)
    assert (row["equal_error_rate"], row["strangers_accepted"]) == (0, None)


def test_rows_are_ranked_with_the_same_weight_for_every_person(workspace):
    recording_counts = [150] + [3] * 6
    for model, margin in (("majority", [20] + [-20] * 6), ("minority", [-20] + [20] * 6)):
        save_experiment_results(workspace, make_experiment(model), margin=margin, recording_counts=recording_counts)
    first, second = list_rows(workspace)
    assert (first["model"], first["recording_balanced_accuracy"]) == ("minority", 6 / 7)
    assert second["recording_accuracy"] == 150 / 168 and second["clip_balanced_accuracy"] == second["chance"] == 1 / 7
    assert second["recording_balanced_accuracy_high"] < 0.6 < second["recording_accuracy_high"]


def save_perfect_and_constant_models(workspace, *, folds=(1,), recording_counts, repeat_counts=(1, 1)):
    benchmark = make_benchmark(people=PEOPLE[:4], folds=folds)
    margins = {"perfect": 20, "constant": [20, -20, -20, -20]}
    for (model, margin), repeat_count in zip(margins.items(), repeat_counts, strict=True):
        experiment = make_experiment(model, benchmark)
        save_experiment_results(
            workspace, experiment, margin=margin, recording_counts=recording_counts, repeat_count=repeat_count
        )


def edit_predictions(workspace, pattern="*", **columns):
    for path in workspace.root.glob(f"tests/{pattern}/predictions.parquet"):
        pl.read_parquet(path).with_columns(**columns).write_parquet(path)


def test_perfect_model_is_not_tied_with_a_constant_one_on_four_people(workspace):
    save_perfect_and_constant_models(workspace, recording_counts=20)
    perfect, _ = list_rows(workspace)
    assert perfect["tied_with"] == [] and perfect["recording_p"]["constant"] < 1e-6
    assert perfect["population_tied_with"] == ["constant"] and perfect["recording_population_p"]["constant"] == 0.25


@pytest.mark.parametrize("dependence", ["repeats", "folds", "groups"])
def test_dependent_predictions_count_as_one_recording(workspace, dependence):
    reference = create_workspace("reference")
    save_perfect_and_constant_models(reference, recording_counts=1)
    if dependence == "repeats":
        save_perfect_and_constant_models(workspace, recording_counts=1, repeat_counts=(5, 3))
    elif dependence == "folds":
        save_perfect_and_constant_models(workspace, recording_counts=1, folds=(1, 2, 3))
        edit_predictions(workspace, recording=pl.col("person"), recording_id=pl.col("person"))
    else:
        save_perfect_and_constant_models(workspace, recording_counts=20)
        edit_predictions(workspace, "000002", group=pl.lit("episode 1"))
    actual, expected = list_rows(workspace)[0], list_rows(reference)[0]
    assert actual["tied_with"] == ["constant"] and actual["clip_p"] == actual["recording_p"]
    for name in ("recording_p", "clip_p", "clip_balanced_accuracy_low"):
        assert actual[name] == pytest.approx(expected[name])


def test_recordings_without_a_group_are_independent(workspace):
    save_perfect_and_constant_models(workspace, recording_counts=20)
    edit_predictions(workspace, group=pl.lit(None, pl.String))
    assert list_rows(workspace)[0]["tied_with"] == []


def test_identical_predictions_are_tied(workspace):
    for model, repeat_count in (("tcn", 1), ("dsda", 3)):
        save_experiment_results(workspace, make_experiment(model), margin=20, repeat_count=repeat_count)
    row, _ = list_rows(workspace)
    assert row["recording_p"] == row["clip_p"] == row["recording_population_p"] == {"tcn": 1}


def test_every_protocol_states_what_it_holds_out():
    assert set(HELD_OUT_BY_PROTOCOL) == set(PROTOCOL_NAMES)
