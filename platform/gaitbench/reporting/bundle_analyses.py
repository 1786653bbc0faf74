"""The tables and plots of `evaluate`."""

from collections.abc import Sequence
from functools import partial

from gaitbench.evaluation.accuracy import CLIP_ACCURACY, RECORDING_ACCURACY
from gaitbench.evaluation.curves import BundleEvaluation
from gaitbench.reporting.analyses import Analysis, Record, format_accuracy_cells, format_rate
from gaitbench.reporting.interval_plots import plot_curves, plot_roc

CURVE_NAMES = ("cmc", "roc", "snr", "observation_time")
TABULATED_RANKS = (1, 2, 3, 5, 10, 20)
ACCURACY = "balanced_accuracy"


def _describe_summary(evaluation: BundleEvaluation) -> Analysis:
    summary = evaluation.summary
    known = {"People": str(summary["people"]), "Recordings": str(summary["recordings"])}
    strangers = {"People": str(summary["strangers"]), "Recordings": str(summary["stranger_recordings"])}
    measures = [
        ("Accuracy per recording", known, RECORDING_ACCURACY),
        ("Accuracy per clip", known, CLIP_ACCURACY),
        ("Accepted and identified", known, "enrolled_accepted"),
        ("Strangers accepted", strangers, "strangers_accepted"),
    ]
    cells = [
        {"Measure": name, "Rate": format_rate(summary, field), **counts}
        for name, counts, field in measures
        if summary[field] is not None
    ]
    if summary["equal_error_rate"] is not None:
        counts = {heading: f"{known[heading]} + {strangers[heading]}" for heading in known}
        cells.append({"Measure": "Equal error rate", "Rate": f"{summary['equal_error_rate']:.3f}", **counts})
    note = f"Chance: {summary['chance']:.3f}."
    if summary["excluded_recordings"]:
        note += f" Recordings left out, as the model has seen them: {summary['excluded_recordings']}."
    return Analysis(name="Evaluation", subject=evaluation.title, records=[summary], cells=cells, note=note)


def _make_curve_plot(records: Sequence[Record], x_field: str, fields: dict[str, str], x_label: str) -> partial[None]:
    series = {label: [(record[x_field], record, field) for record in records] for label, field in fields.items()}
    ticks = {record[x_field]: f"{record[x_field]:g}" for record in records}
    return partial(plot_curves, series, ticks=ticks, x_label=x_label, y_label="Accuracy (%)")


def analyse_evaluation(evaluation: BundleEvaluation) -> dict[str, Analysis]:
    """Return the analysis `summary`, and one for each of `CURVE_NAMES` that `evaluation` has."""
    title, cmc, snr, durations = evaluation.title, evaluation.cmc, evaluation.snr, evaluation.observation_time
    analyses = {
        "summary": _describe_summary(evaluation),
        "cmc": Analysis(
            name="CMC",
            subject=title,
            records=cmc,
            cells=[
                {"Rank": str(record["rank"]), "Within that rank": format_rate(record, ACCURACY)}
                for record in cmc
                if record["rank"] in TABULATED_RANKS
            ],
            plot=_make_curve_plot(cmc, "rank", {"": ACCURACY}, "Rank"),
        ),
        "roc": Analysis(
            name="ROC",
            subject=title,
            records=evaluation.roc,
            cells=[],
            plot=partial(plot_roc, evaluation.roc, evaluation.summary),
        ),
        "snr": Analysis(
            name="Accuracy against SNR",
            subject=title,
            records=snr,
            cells=[{"SNR (dB)": f"{record['snr_db']:g}", **format_accuracy_cells(record)} for record in snr],
            note="The noise is simulated.",
            plot=_make_curve_plot(
                snr,
                "snr_db",
                {"Per recording": RECORDING_ACCURACY, "Per clip": CLIP_ACCURACY},
                "SNR with simulated noise (dB)",
            ),
        ),
        "observation_time": Analysis(
            name="Accuracy against observation time",
            subject=title,
            records=durations,
            cells=[
                {"Time (s)": f"{record['observation_s']:g}", "Accuracy": format_rate(record, ACCURACY)}
                for record in durations
            ],
            note=f"On the {durations[0]['recordings']} recordings that are long enough for every line.",
            plot=_make_curve_plot(durations, "observation_s", {"": ACCURACY}, "Observation time (s)"),
        ),
    }
    return {name: analysis for name, analysis in analyses.items() if analysis.records}
