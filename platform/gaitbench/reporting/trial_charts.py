"""Charts of the searches behind a ranking. They show validation scores only."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gaitbench.reporting.charts import (
    Chart,
    Records,
    add_legend,
    draw_lines,
    get_line_style,
    group_by_model,
    is_narrow,
    plot_lines,
    shorten_name,
)
from gaitbench.store.keys import BenchmarkKey
from gaitbench.store.records import Trial, rank_completed_trials
from gaitbench.training.fit_record import OBJECTIVE, CurvePoint
from gaitbench.training.metrics import Ints

MIN_IMPORTANCE_TRIALS = 6
ACCURACY_AXIS_LABEL = "Validation accuracy (% of clips)"


@dataclass(frozen=True, kw_only=True)
class Searches:
    """A ranking's searches on one fold."""

    benchmark: BenchmarkKey
    trials_by_label: Mapping[str, Sequence[Trial]]
    """At least one trial of each row completed."""

    def create_chart(self, name: str, records: Records, plot: Callable[[Records, Figure], None]) -> Chart | None:
        """Return None if there is nothing to plot."""
        if not records:
            return None
        benchmark, draw = self.benchmark, partial(plot, records)
        return Chart(
            name=name, benchmark=benchmark, subtitle=benchmark.title, records=records, draw=draw, screen_width_inches=10
        )


def _plot_search_progress(records: Records, figure: Figure) -> None:
    figure.set_figheight(2.4 if is_narrow(figure) else 4.2)
    axes, lines = figure.subplots(), {}
    for index, (label, trials) in enumerate(group_by_model(records).items()):
        elapsed_s, style = [trial["device_time_s"] for trial in trials], get_line_style(index)
        scores = np.array([100 * trial[OBJECTIVE] for trial in trials])
        is_completed = [trial["status"] == "completed" for trial in trials]
        best_scores = np.fmax.accumulate(np.where(is_completed, scores, np.nan))
        [lines[label]] = axes.step(elapsed_s, best_scores, where="post", markevery=[-1], zorder=3, **style)
        axes.plot(elapsed_s, scores, ".", alpha=0.3, color=style["color"], markersize=5, markeredgewidth=0)
    axes.set(xlabel="Device time (s)", ylabel=ACCURACY_AXIS_LABEL, xlim=(0, None), ylim=(0, None))
    add_legend(figure, lines)


def build_search_progress_chart(searches: Searches) -> Chart | None:
    records = [
        {
            "model": label,
            "trial": trial.number,
            "status": trial.fit.status,
            "device_time_s": time_s,
            OBJECTIVE: trial.score,
        }
        for label, trials in searches.trials_by_label.items()
        for trial, time_s in zip(trials, accumulate(trial.fit.duration_s for trial in trials), strict=True)
    ]
    return searches.create_chart("Each trial, and the best so far", records, _plot_search_progress)


def _select_first_split(curve: Sequence[CurvePoint]) -> list[Mapping[str, float]]:
    """Return the metrics of the first validation split. Under `--cv`, the epoch restarts with each split."""
    points = [point.metrics for point in curve if "epoch" in point.metrics]
    for count, (previous, current) in enumerate(pairwise(points), 1):
        if current["epoch"] <= previous["epoch"]:
            return points[:count]
    return points


def _plot_learning_curves(records: Records, figure: Figure) -> None:
    figure.set_figheight(4.2 if is_narrow(figure) else 3.8)
    loss_axes, accuracy_axes = figure.subplots(2, 1) if is_narrow(figure) else figure.subplots(1, 2)
    draw_lines(loss_axes, records, "epoch", "train_loss", y_scale=1)
    add_legend(figure, draw_lines(accuracy_axes, records, "epoch", OBJECTIVE))
    loss_axes.set(xlabel="Training (epochs)", ylabel="Training loss (nats)", ylim=(0, None))
    accuracy_axes.set(xlabel="Training (epochs)", ylabel=ACCURACY_AXIS_LABEL, ylim=(0, None))


def build_learning_curve_chart(searches: Searches) -> Chart | None:
    records = [
        {"model": label} | {name: point[name] for name in ("epoch", "train_loss", OBJECTIVE)}
        for label, trials in searches.trials_by_label.items()
        for point in _select_first_split(rank_completed_trials(trials)[0].fit.curve)
    ]
    return searches.create_chart("Learning curves of the best trials", records, _plot_learning_curves)


def build_window_chart(searches: Searches) -> Chart | None:
    """Return the F1 of the best trial with each `window_size`, for the searches in which that setting varied."""
    records = []
    for label, trials in searches.trials_by_label.items():
        if len({trial.settings.get("window_size") for trial in trials}) > 1:
            best_trials = {trial.settings["window_size"]: trial for trial in reversed(rank_completed_trials(trials))}
            records += [
                {"model": label, "window_size": size, "valid_clip_f1": trial.fit.curve[-1].metrics["valid_clip_f1"]}
                for size, trial in sorted(best_trials.items())
            ]
    plot = partial(
        plot_lines,
        x_field="window_size",
        y_field="valid_clip_f1",
        x_label="STFT window (ms)",
        y_label="Validation F1 per clip (%)",
        log_x=True,
    )
    return searches.create_chart("F1 against window size", records, plot)


def _encode_ordinal(values: Sequence[Any]) -> Ints:
    is_numeric = all(isinstance(value, int | float) for value in values)
    return np.unique_inverse(values if is_numeric else list(map(str, values))).inverse_indices


def compute_importances(trials: Sequence[Trial]) -> dict[str, float]:
    """Return each varied setting's feature importance in a forest that is fitted to the trials' scores."""
    scores = [trial.score for trial in trials]
    if len(trials) < MIN_IMPORTANCE_TRIALS or len(set(scores)) < 2:
        return {}
    columns = {name: [trial.settings.get(name) for trial in trials] for name in trials[0].settings}
    features = {name: _encode_ordinal(values) for name, values in columns.items() if len(set(values)) > 1}
    if not features:
        return {}
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(100, random_state=0).fit(np.transpose(list(features.values())), scores)
    return dict(zip(features, forest.feature_importances_.tolist(), strict=True))


def _plot_importances(records: Records, figure: Figure) -> None:
    labels, names = list(group_by_model(records)), sorted({record["setting"] for record in records})
    percentages = np.full((len(names), len(labels)), np.nan)
    for record in records:
        percentages[names.index(record["setting"]), labels.index(record["model"])] = 100 * record["importance"]
    figure.set_figheight(1.8 + (0.16 if is_narrow(figure) else 0.22) * len(names))
    axes = figure.subplots()
    axes.imshow(percentages, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
    for y, x in np.argwhere(np.isfinite(percentages)).tolist():
        colour = "white" if percentages[y, x] > 0.6 * np.nanmax(percentages) else "black"
        axes.text(x, y, f"{percentages[y, x]:.0f}", ha="center", va="center", fontsize="small", color=colour)
    axes.set_xticks(range(len(labels)), map(shorten_name, labels), rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("Importance within each model (%)")


def build_importance_chart(searches: Searches) -> Chart | None:
    records = [
        {"model": label, "setting": name, "importance": importance}
        for label, trials in searches.trials_by_label.items()
        for name, importance in compute_importances(trials).items()
    ]
    return searches.create_chart("Importance of the settings", records, _plot_importances)
