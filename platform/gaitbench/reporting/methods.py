"""A methods paragraph for a paper, generated from a ranking's stored facts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gaitbench.reporting.columns import Ranking
from gaitbench.reporting.row_marks import format_row_notes
from gaitbench.units import format_duration

SPLIT_SENTENCES = {
    "held-out-day": "Each person's recordings of one day were held out for testing.",
    "held-out-recording": "A third of each person's recordings were held out for testing.",
    "given": "The training and test recordings were those that the data set specifies.",
    "open-set": "The tested people were not trained on, and each was enrolled from other recordings.",
    "time-blocks": "One time block of each recording was held out for testing, so training and test clips come from"
    " the same recordings, but do not overlap.",
    "shuffled-clips": "Overlapping clips were split at random, so test data leaks into training and the accuracies are"
    " inflated.",
}


def _join_words(words: Iterable[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def _format_range(values: Sequence[float], format_value: Callable[[Any], str] = str) -> str:
    return " to ".join(dict.fromkeys([format_value(min(values)), format_value(max(values))]))


def _describe_data(ranking: Ranking) -> list[str]:
    benchmark, scores = ranking[0].benchmark, ranking[0].scores
    recording_count, clip_count = (
        sum(level.total_counts) // ranking[0].repeat_count for level in (scores.recording, scores.clip)
    )
    people = f"{len(benchmark.people)} {'simulated people' if benchmark.simulated else 'people'}"
    sentences = [
        f"We evaluated {_join_words(row.label for row in ranking)} on {people} of the data set {benchmark.dataset}.",
        SPLIT_SENTENCES.get(benchmark.protocol, f"The test data was defined by holding out {ranking[0].held_out}."),
    ]
    if benchmark.where:
        sentences.append(f"Only the recordings with {_join_words(benchmark.where)} were used.")
    if benchmark.train_recordings:
        sentences.append(f"Each person had at most {benchmark.train_recordings} of their recordings trained on.")
    if benchmark.train_share < 1:
        sentences.append(f"Only the first {benchmark.train_share:.0%} of each person's training data was used.")
    test_sets = "The test set held"
    if len(benchmark.folds) > 1:
        sentences.append(f"This was repeated for {len(benchmark.folds)} folds, each with its own search.")
        test_sets = "Summed over the folds, the test sets held"
    sentences.append(
        f"{test_sets} {recording_count:,} recordings of {len(scores.people)} people, cut into {clip_count:,} clips of"
        f" {benchmark.clip_s:g} s with a hop of {benchmark.hop_s:g} s."
    )
    return sentences


def _describe_search(ranking: Ranking) -> list[str]:
    folds = [fold for row in ranking for fold in row.folds if fold.trials and not row.is_ensemble]
    sentences = []
    if folds:
        counts = _format_range([len(fold.trials) for fold in folds])
        durations = _format_range(
            [sum(trial.fit.duration_s for trial in fold.trials) for fold in folds], format_duration
        )
        sentences.append(
            f"Per model and fold, {counts} {'trial was' if counts == '1' else 'trials were'} run, in {durations} of"
            " device time."
        )
    if any(trial.proposed_by == "tpe" for fold in folds for trial in fold.trials):
        sentences.append("The search mixed HyperOpt's tree-structured Parzen estimator with local changes.")
    if any(trial.fit.status == "stopped" for fold in folds for trial in fold.trials):
        sentences.append("Unpromising trials were stopped early.")
    cv_counts = [row.experiment.cv for row in ranking if row.experiment.cv]
    selection = f"by {_format_range(cv_counts)}-fold cross-validation" if cv_counts else "on validation data"
    if 0 < len(cv_counts) < len(ranking):
        selection = f"on validation data, for some models {selection}"
    sentences.append(f"Each model's settings were selected {selection}, then trained again and tested.")
    if any(row.is_ensemble for row in ranking):
        sentences.append("The ensemble summed the models' log-probabilities, with weights fitted on validation data.")
    use_count = max(row.test_set_use_count for row in ranking)
    if use_count > 1:
        sentences.append(f"Counting other settings, seeds and audits, a model was tested up to {use_count} times.")
    notes = [f"{row.label} ({format_row_notes(row)})" for row in ranking if format_row_notes(row)]
    if notes:
        sentences.append(f"Conditions that affect the comparison apply to {_join_words(notes)}.")
    return sentences


def _describe_statistics(ranking: Ranking) -> list[str]:
    sentences = [
        "A recording was assigned to the person with the highest mean log-probability over its clips.",
        f"We report balanced accuracy, the mean of each person's accuracy (chance: {ranking[0].chance:.3f}), with 95%"
        " intervals from a Bayesian bootstrap over people.",
    ]
    if len(ranking) > 1:
        sentences.append(
            "Models were compared by a weighted McNemar test over recordings and by a sign-flip test over people, at"
            " the 5% level with Holm's correction for all pairs."
        )
    return sentences


def write_methods_paragraph(ranking: Ranking) -> str:
    """Return the cohort, protocol, budget, statistics and versions of `ranking` as plain text."""
    results = [result for row in ranking for result in row.test_results]
    devices = _join_words(sorted({result.fit.device for result in results}))
    versions = _join_words(dict.fromkeys(" ".join(item) for result in results for item in result.versions.items()))
    environment = f"Training ran on {devices}, with {versions}."
    return " ".join([*_describe_data(ranking), *_describe_search(ranking), *_describe_statistics(ranking), environment])
