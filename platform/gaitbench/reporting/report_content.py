"""What the report says: its chapters, sections, tables and charts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from gaitbench.evaluation import statistics
from gaitbench.evaluation.leaderboard import group_by_ranking
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.reporting import paper_results, person_charts, ranking_charts, trial_charts
from gaitbench.reporting.analyses import INTERVAL_LEGEND, Analysis
from gaitbench.reporting.charts import Chart
from gaitbench.reporting.columns import DEFAULT_COLUMNS, Ranking, build_legend, format_accuracy, format_settings
from gaitbench.reporting.confusion import list_confused_pairs, read_confusion_matrix
from gaitbench.reporting.experiment_analyses import analyse_ablations, analyse_conditions, analyse_sweeps
from gaitbench.reporting.markup import Table
from gaitbench.reporting.methods import write_methods_paragraph
from gaitbench.reporting.row_marks import format_row_notes
from gaitbench.reporting.tables import build_audit_table, build_ranking_tables, build_table
from gaitbench.store.predictions import read_predictions
from gaitbench.store.records import rank_completed_trials
from gaitbench.store.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    text: str = ""
    table: Table | None = None
    note: str = ""
    """Small print, below the table."""
    charts: Sequence[Chart] = ()
    collapsed: bool = False


@dataclass(frozen=True, kw_only=True)
class Chapter:
    title: str
    sections: Sequence[Section]
    ranking: Ranking = ()
    summary: str = ""
    """For the top of the report."""

    @property
    def charts(self) -> list[Chart]:
        return [chart for section in self.sections for chart in section.charts]


def _format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _summarise_ranking(ranking: Ranking) -> str:
    """Return the first row, whether it differs from the second, and what was held out."""
    best_row = ranking[0]
    sentences = [
        f"{best_row.label} {'is first' if len(ranking) > 1 else 'is the only row'}, with an accuracy of"
        f" {format_accuracy(best_row.scores.recording)} per recording"
        f" and {format_accuracy(best_row.scores.clip)} per clip."
    ]
    if format_row_notes(best_row):
        sentences.append(f"Its notes: {format_row_notes(best_row)}.")
    if len(ranking) > 1:
        second = ranking[1]
        is_tied = second.label in best_row.cohort_tied_labels
        p_value = _format_p_value(best_row.p_values[second.label].recording_cohort)
        sentences.append(
            f"On these people, it {'cannot be distinguished from' if is_tied else 'is better than'} the second,"
            f" {second.label}, at {second.scores.recording.balanced_accuracy:.3f} per recording ({p_value})."
        )
    sentences.append(f"Held out: {best_row.held_out}. Chance: {best_row.chance:.3f}.")
    if best_row.benchmark.leaky:
        sentences.append("Training and test clips overlap, so these accuracies are inflated.")
    return " ".join(sentences)


def _build_paper_sections(ranking: Ranking) -> Iterator[Section]:
    records = list(filter(None, map(paper_results.compare_with_tcn_paper, ranking)))
    if records:
        yield Section(title="Beside the TCN paper", note=paper_results.TCN_NOTE, table=build_table("", records))
    records = list(filter(None, map(paper_results.compare_with_dsda_paper, ranking)))
    if records and any(row.experiment.model == "dsda" for row in ranking):
        yield Section(title="Beside the DSDA paper", note=paper_results.DSDA_NOTE, table=build_table("", records))


def _build_comparison_section(ranking: Ranking) -> Section:
    is_correct_by_label = {}
    for row in ranking:
        predictions = read_predictions(row.scores.predictions_path)["clip"]
        is_correct_by_label[row.label] = predictions.is_correct[predictions.repeats == 0]
    records = []
    for first, second in combinations(ranking, 2):
        outcomes = is_correct_by_label[first.label], is_correct_by_label[second.label]
        (both, only_first), (only_second, neither) = statistics.count_agreement(*outcomes)
        kappa = statistics.compute_cohen_kappa(*outcomes)
        p_values = first.p_values[second.label]
        records.append(
            {
                "A": first.label,
                "B": second.label,
                "p, these people": f"{p_values.recording_cohort:.3f} / {p_values.clip_cohort:.3f}",
                "p, other people": f"{p_values.recording_population:.3f} / {p_values.clip_population:.3f}",
                "Both correct": str(both),
                "Only A": str(only_first),
                "Only B": str(only_second),
                "Neither": str(neither),
                "Cohen's kappa": "undefined" if kappa is None else f"{kappa:.3f}",
            }
        )
    return Section(
        title="Paired tests and agreement",
        note=(
            "Each p compares balanced accuracies per recording / per clip, with Holm's correction. The claim about"
            " these people is tested over recordings, and the claim about other people over people."
            " The counts are of test clips."
        ),
        table=build_table("", records),
        collapsed=len(records) > 10,
    )


def _build_best_trials_section(searches: trial_charts.Searches) -> Section:
    records = [
        {
            "Model": label,
            "Trial": str(trial.number),
            "Validation accuracy": f"{trial.score:.3f}",
            "Validation F1": f"{trial.fit.curve[-1].metrics['valid_clip_f1']:.3f}",
            "Settings": format_settings(trial.settings),
        }
        for label, trials in searches.trials_by_label.items()
        for trial in rank_completed_trials(trials)[:3]
    ]
    note = "Per clip, on the first fold. The best trial is tested if it clearly beats the starting settings."
    return Section(
        title="The best three settings", note=note, table=build_table("", records), collapsed=len(records) > 10
    )


def _build_search_sections(ranking: Ranking) -> Iterator[Section]:
    trials_by_label = {row.label: row.folds[0].trials for row in ranking if rank_completed_trials(row.folds[0].trials)}
    if not trials_by_label:  # The trial files have been deleted.
        return
    searches = trial_charts.Searches(benchmark=ranking[0].folds[0].study.key.benchmark, trials_by_label=trials_by_label)
    yield _build_best_trials_section(searches)

    def build_section(title: str, chart: Chart | None, note: str, missing_note: str = "") -> Section:
        charts = [replace(chart, benchmark=ranking[0].benchmark)] if chart else []  # Files are grouped by ranking.
        return Section(title=title, note=note if chart else missing_note, charts=charts)

    yield build_section(
        "Search progress",
        trial_charts.build_search_progress_chart(searches),
        "A dot is a trial, and a line the best completed trial so far. A stopped trial shows its last score.",
    )
    yield build_section(
        "Learning curves", trial_charts.build_learning_curve_chart(searches), "", "No model was trained in epochs."
    )
    yield build_section(
        "Importance of the settings",
        trial_charts.build_importance_chart(searches),
        "Feature importances of a forest fitted to the trials' scores. They are noisy under about 50 trials.",
        f"This needs a search of {trial_charts.MIN_IMPORTANCE_TRIALS} trials or more.",
    )
    yield build_section(
        "F1 against window size",
        trial_charts.build_window_chart(searches),
        "The best completed trial for each window. A window whose trials all stopped early has no point.",
        "window_size did not vary. It applies only to raw signals.",
    )


def _build_row_section(workspace: Workspace, row: LeaderboardRow) -> Section:
    counts = read_confusion_matrix(row)
    charts = [person_charts.build_confusion_chart(row, counts), person_charts.build_person_rates_chart(row, counts)]
    attention_example = workspace.read_attention_example(row.test_results[0])
    if attention_example:
        charts.append(person_charts.build_attention_chart(row, attention_example))
    records = [
        {
            "Person": pair.person,
            "Most often confused with": pair.predicted,
            "Clips": f"{pair.clip_count} of {pair.total_count}",
        }
        for pair in list_confused_pairs(row.scores.people, counts)
    ]
    table = build_table("", records) if records else None
    return Section(title=f"{row.label} in detail", table=table, charts=charts, collapsed=row.rank > 1)


def _build_analysis_sections(analyses: Sequence[Analysis], rows: Sequence[LeaderboardRow]) -> Iterator[Section]:
    benchmarks = {row.benchmark.id: row.benchmark for row in rows}
    for analysis in analyses:
        assert analysis.plot
        name, records, benchmark = analysis.name, analysis.records, benchmarks[analysis.records[-1]["ranking"]]
        chart = Chart(name=name, benchmark=benchmark, subtitle=analysis.subject, records=records, draw=analysis.plot)
        yield Section(title=name, table=analysis.table, note=INTERVAL_LEGEND, charts=[chart])


def _build_ranking_chapter(workspace: Workspace, ranking: Ranking) -> Chapter:
    [table] = build_ranking_tables(ranking)
    legend = f"{table.marker_legend} {build_legend(DEFAULT_COLUMNS)}"
    sections = [
        Section(title="Leaderboard", table=table, note=legend, charts=[ranking_charts.build_accuracy_chart(ranking)]),
        Section(title="Methods", text=write_methods_paragraph(ranking)),
        *_build_paper_sections(ranking),
        *_build_analysis_sections(analyse_conditions(workspace, ranking), ranking),
        *_build_analysis_sections(analyse_ablations(workspace, ranking), ranking),
    ]
    if len(ranking) > 1:
        sections.append(_build_comparison_section(ranking))
    sections += [*_build_search_sections(ranking), *(_build_row_section(workspace, row) for row in ranking)]
    return Chapter(title=ranking[0].title, sections=sections, ranking=ranking, summary=_summarise_ranking(ranking))


def _build_trend_sections(rows: Sequence[LeaderboardRow]) -> list[Section]:
    target_charts = ranking_charts.build_target_count_charts(rows)
    share_charts = ranking_charts.build_train_share_charts(rows)
    target_note = "" if target_charts else "Run several target counts: --targets 10,50,100."
    share_note = "" if share_charts else "Run a suite whose entries set train_share, such as paper-dsda or quick."
    return [
        *_build_analysis_sections(analyse_sweeps(rows), rows),
        Section(title="F1 against targets", note=target_note, charts=target_charts),
        Section(title="Error against the share of training data", note=share_note, charts=share_charts),
    ]


def _build_audit_sections(workspace: Workspace) -> list[Section]:
    latest_audits = {audit.experiment_id: audit for audit in workspace.list_audits()}
    if not latest_audits:
        return [
            Section(title="None yet", note="`gaitbench audit` measures what a score owes to leaks, sites and days.")
        ]
    return [
        Section(title=audit.title, note=" ".join(audit.verdict), table=build_audit_table("", audit.checks))
        for audit in latest_audits.values()
    ]


def build_chapters(workspace: Workspace, rows: Sequence[LeaderboardRow]) -> list[Chapter]:
    """Return a chapter per ranking in `rows`, one that compares rankings, and one with the audits of `workspace`."""
    return [
        *(_build_ranking_chapter(workspace, ranking) for ranking in group_by_ranking(rows)),
        Chapter(title="Across rankings", sections=_build_trend_sections(rows)),
        Chapter(title="Audits", sections=_build_audit_sections(workspace)),
    ]
