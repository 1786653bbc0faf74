"""The results that the two papers publish, for comparison with a leaderboard row."""

from gaitbench.evaluation.rows import LeaderboardRow

TCN_NOTE = (
    "Published: accuracy and F1 on Glasgow's raw recordings, from Table 4 of “Temporal Convolutional Neural Networks"
    " for Radar Micro-Doppler Based Gait Recognition”. Its Table 3 has the same numbers under shifted headers, hence"
    " the 0.89 in its abstract, and it does not say which ResNet it used. Its protocol cannot be rebuilt exactly, so"
    " the figures are not directly comparable. As in the paper, these accuracies are not balanced."
)
DSDA_NOTE = (
    "Published: error on IDRad's 5 people with 10 s clips, from Tables 4 to 6 of “Dual-Scale Doppler Attention for"
    " Human Identification”. It is comparable only on that data. Our validation error is the best trial's."
    " As in the paper, the test error is not balanced."
)
_TCN_TARGET_COUNTS = (10, 50, 100)
_TCN_TABLE_4 = {
    "tcn": ((0.984, 0.984), (0.852, 0.911), (0.849, 0.891)),
    "vgg16": ((0.886, 0.919), (0.832, 0.869), (0.834, 0.829)),
    "vgg19": ((0.932, 0.965), (0.843, 0.883), (0.838, 0.867)),
    "resnet": ((0.969, 0.971), (0.850, 0.865), (0.831, 0.827)),
    "cnn2d": ((0.879, 0.890), (0.766, 0.815), (0.812, 0.814)),
}
"""Accuracy and F1, for each of the target counts."""
_DSDA_ERRORS = {
    "dsda": "10.87 / 8.65",
    "cnn2d": "22.42 / 20.37 (3 s clips: 24.70 / 21.54)",
    "lstm": "22.83 / 18.42",
    "pca-svm": "37.67 / 32.91",
    "dsda-without-twa": "24.32 / -",
    "dsda-without-hwa": "23.94 / -",
    "dsda-25/10": "12.99 / -",
    "dsda-25/20": "13.71 / -",
    "dsda-15/5": "14.73 / -",
    "dsda-15/10": "14.80 / -",
    "dsda-35/5": "11.93 / -",
    "dsda-35/10": "13.45 / -",
    "dsda-four-scales": "12.79 / -",
    "dsda-sum": "11.28 / -",
    "dsda-concatenation": "11.02 / -",
}


def compare_with_tcn_paper(row: LeaderboardRow) -> dict[str, str] | None:
    """Return the table cells for `row`, or None if the paper has no result for its model and target count."""
    model = "resnet" if row.experiment.model in ("resnet18", "resnet50") else row.experiment.model
    target_count, clip_scores = len(row.benchmark.people), row.scores.clip
    if model not in _TCN_TABLE_4 or target_count not in _TCN_TARGET_COUNTS:
        return None
    accuracy, f1 = _TCN_TABLE_4[model][_TCN_TARGET_COUNTS.index(target_count)]
    values = {
        "Recording accuracy": row.scores.recording.accuracy,
        "Clip accuracy": clip_scores.accuracy,
        "Precision": clip_scores.precision,
        "Recall": clip_scores.recall,
        "F1": clip_scores.f1,
        "AUC": clip_scores.auc,
        "Published accuracy": accuracy,
        "Published F1": f1,
    }
    return {"Model": row.label} | {heading: f"{value:.3f}" for heading, value in values.items()}


def _format_error(accuracy: float | None) -> str:
    return "-" if accuracy is None else f"{100 * (1 - accuracy):.2f}"


def compare_with_dsda_paper(row: LeaderboardRow) -> dict[str, str] | None:
    """Return the table cells for `row`, or None if the paper has no result under its experiment's label."""
    if row.experiment.label not in _DSDA_ERRORS:
        return None
    errors = map(_format_error, (row.validation_accuracy, row.scores.clip.accuracy))
    return {
        "Model": row.label,
        "Error per clip, validation / test (%)": " / ".join(errors),
        "Published, validation / test (%)": _DSDA_ERRORS[row.experiment.label],
    }
