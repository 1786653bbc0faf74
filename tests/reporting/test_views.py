import csv
import io
import json
import shutil

import numpy as np
import pytest
from sklearn import metrics

from gaitbench import api
from gaitbench.api.results import format_leaderboard
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.reporting.confusion import compute_sensitivity_and_specificity
from gaitbench.reporting.report import render_report
from gaitbench.reporting.report_content import build_chapters
from tests.evaluation.workspaces import (
    PEOPLE,
    create_workspace,
    make_benchmark,
    make_experiment,
    save_audit,
    save_experiment_results,
    save_ranking,
)
from tests.support import invoke_cli

RELEASED_ROW_FIELDS = """
id ranking title rank dataset data_id simulated protocol leaky targets people folds clip_s hop_s train_share seed model
label settings tied_with equal_error_rate calibration_error strangers_accepted enrolled_accepted valid_clip_accuracy
trials search_s repeats times_tested train_s parameters latency_ms device versions widths starved share_of_epochs
chosen_here predictions bundle bundles studies tests
"""
RELEASED_SCORE_FIELDS = "accuracy accuracy_low accuracy_high accuracy_seed_sd top5 precision recall f1 auc kappa p"


@pytest.fixture
def workspace():
    return create_workspace()


def print_leaderboard(output_format, *flags):
    return invoke_cli("leaderboard", "--format", output_format, *flags).stdout


def render_html(workspace):
    return render_report(build_chapters(workspace, build_leaderboard(workspace)), LOGGING_PROGRESS)


def test_released_fields_are_in_json_csv_and_the_frame(workspace):
    save_experiment_results(workspace, make_experiment())
    [json_row] = json.loads(print_leaderboard("json"))
    [csv_row] = csv.DictReader(io.StringIO(print_leaderboard("csv")))
    score_fields = [f"{level}_{name}" for level in ("clip", "recording") for name in RELEASED_SCORE_FIELDS.split()]
    assert set(json_row) >= {*RELEASED_ROW_FIELDS.split(), *score_fields}
    assert set(csv_row) == set(json_row) - {"people"}
    assert set(api.leaderboard().columns) == set(json_row) | {"by_person"}


def test_names_are_escaped_in_every_format(workspace):
    name = "=[red]:smile:<b>&_%"
    save_experiment_results(workspace, make_experiment(label=name))
    assert name in print_leaderboard("table")
    assert json.loads(print_leaderboard("json"))[0]["label"] == name
    assert next(csv.DictReader(io.StringIO(print_leaderboard("csv"))))["label"] == f"'{name}"
    assert r"=\[red\]:smile:&lt;b&gt;&amp;\_%" in print_leaderboard("markdown")
    assert r"=[red]:smile:\textless{}b\textgreater{}\&\_\%" in print_leaderboard("latex")
    assert "<b>" not in render_html(workspace)


def test_every_view_shows_chance_what_was_held_out_and_both_claims(workspace):
    experiment = make_experiment(benchmark=make_benchmark(protocol="time-blocks"))
    save_experiment_results(workspace, experiment, margin=[20] * 2 + [-20] * 5, recording_counts=[9] * 2 + [1] * 5)
    for text in (*map(print_leaderboard, ("table", "markdown", "latex")), render_html(workspace)):
        text = " ".join(text.split())
        assert "Held out: only a time block. Chance: 0.143." in text and text.count("0.286 (") >= 2
        assert "claim about these people" in text and "claim about other people" in text
    for [row] in (json.loads(print_leaderboard("json")), csv.DictReader(io.StringIO(print_leaderboard("csv")))):
        assert (row["held_out"], float(row["chance"])) == ("only a time block", 1 / 7)
    assert all(text in print_leaderboard("table", "--history") for text in ("only a time block", "0.143", "0.286"))


def test_terminal_table_fits_100_columns_and_truncates_no_cell(workspace, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    save_experiment_results(workspace, make_experiment(label="Q" * 200), margin=20, extra_settings={"width": 0.5})
    output = print_leaderboard("table")
    assert max(map(len, output.splitlines())) <= 100
    assert output.count("Q") == 2 * 200 and output.count("1.000 (") == 2 and "width 0.5" in output
    [line] = [line for line in print_leaderboard("table", "--columns=all").splitlines() if "Q" * 200 in line]
    assert "1.0 ms" in line and "width 0.5" in line


def test_columns_are_selected_and_the_best_row_and_its_ties_are_marked(workspace):
    for label, margin in (("a", 20), ("[b]", 19), ("c", -20)):
        settings = {"width": 0.5} if label == "c" else {}
        save_experiment_results(workspace, make_experiment(label=label), margin=margin, extra_settings=settings)
    markdown, latex = (print_leaderboard(name, "--columns", "Model, f1") for name in ("markdown", "latex"))
    assert "| Model | Clip F1 |\n| --- | --- |\n| **\\[b\\]** | **1.000** |\n| a† | 1.000 |\n| c | 0.000 |" in markdown
    assert r"\textbf{[b]} & \textbf{1.000} \\" in latex and r"a\textsuperscript{\dag} & 1.000 \\" in latex
    assert r"\begin{tabular}{lr}" in latex and r"\begin{table}" in latex
    assert all("c: width 0.5." in text and "Tied with the best row" in text for text in (markdown, latex))
    assert format_leaderboard(output_format="latex", columns=["model", "f1"]) + "\n" == latex


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("leaderboard --columns model,acuracy", "no column acuracy. Choose from rank, model, recording"),
        ("leaderboard --columns ,", "--columns is empty"),
        ("leaderboard --format csv --columns model", "does not apply to --format csv"),
        ("leaderboard --history --columns model", "does not apply to --history"),
        ("report --format svg", "--figures DIR, which is missing"),
        ("report --figures gaitbench-workspace/workspace.json", "is a file"),
    ],
)
def test_invalid_options_are_explained(workspace, arguments, message):
    save_experiment_results(workspace, make_experiment())
    result = invoke_cli(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr


def test_summary_and_methods_state_the_facts(workspace):
    save_ranking(workspace, make_benchmark(protocol="shuffled-clips", leaky=True), ["tcn"])
    for model, margin in (("tcn", 20), ("dsda", -20)):
        experiment = make_experiment(model, make_benchmark(folds=(1, 2), protocol="held-out-day", simulated=True))
        save_experiment_results(workspace, experiment, margin=margin, repeat_count=2)
    by_day, leaky, *_ = build_chapters(workspace, build_leaderboard(workspace))
    assert by_day.summary.startswith("tcn is first, with an accuracy of 1.000 (")
    assert "better than the second, dsda, at 0.000 per recording (p < 0.001). Held out: a day." in by_day.summary
    assert "only row" in leaky.summary and "Held out: nothing" in leaky.summary and "inflated" in leaky.summary
    methods, leaky_methods = by_day.sections[1].text, leaky.sections[1].text
    expected_facts = ["tcn and dsda on 7 simulated people", "one day", "2 folds", "42 recordings", "168 clips of 3 s"]
    expected_facts += ["1 trial was run, in 2 s", "2 seeds", "Holm", "cpu, with gaitbench 0."]
    assert [fact for fact in expected_facts if fact not in methods] == []
    assert "leaks" in leaky_methods and "Holm" not in leaky_methods


@pytest.mark.parametrize("output_format", ["table", "json", "csv", "markdown", "latex"])
def test_history_shows_superseded_tests_and_audits(workspace, output_format):
    save_experiment_results(workspace, make_experiment(), margin=20)
    save_experiment_results(workspace, make_experiment(), margin=-20)
    save_audit(workspace, make_experiment())
    output = print_leaderboard(output_format, "--history")
    assert output.count("tcn, lab, 7 people") == 2 and "Audit of tcn" in output and "1.0" in output


def test_report_has_the_latest_audit_of_each_experiment(workspace):
    save_audit(workspace, make_experiment(), "superseded verdict")
    save_audit(workspace, make_experiment(), "latest verdict")
    save_audit(workspace, make_experiment(seed=1), "verdict of seed 1")
    html = render_html(workspace)
    assert "superseded verdict" not in html and "latest verdict" in html and "verdict of seed 1" in html


def test_report_finds_published_results_for_a_suffixed_label(workspace):
    for seed in (0, 1):
        save_experiment_results(workspace, make_experiment("dsda", seed=seed))
    html = render_html(workspace)
    assert html.count("10.87 / 8.65") == 2 and "dsda (seed 1)" in html


def test_report_plots_searches_and_trends(workspace):
    for _ in range(6):
        save_experiment_results(workspace, make_experiment())
    for fields in ({"people": PEOPLE[:4]}, {"train_share": 0.5}):
        save_experiment_results(workspace, make_experiment(benchmark=make_benchmark(**fields)))
    html = render_html(workspace)
    for title in ("F1 against targets", "Error against the share", "F1 against window size", "Importance of the"):
        assert html.count(f'<img alt="{title}') == 1


def test_report_needs_no_trial_files(workspace):
    save_experiment_results(workspace, make_experiment("dsda"))
    for path in workspace.root.glob("studies/*/trial-*.json"):
        path.unlink()
    assert "dsda in detail" in render_html(workspace)
    shutil.rmtree(workspace.root / "tests")
    assert "has been tested yet" in invoke_cli("report").stderr


def test_per_person_rates_equal_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=300)
    predicted = np.where(rng.random(300) < 0.6, labels, rng.integers(6, size=300))
    expected = [metrics.recall_score(labels == 2, predicted == 2, pos_label=value) for value in (True, False)]
    rates = compute_sensitivity_and_specificity(metrics.confusion_matrix(labels, predicted))
    assert [values[2] for values in rates] == pytest.approx(expected)
