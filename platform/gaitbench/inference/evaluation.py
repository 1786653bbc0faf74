"""`evaluate`: scores a bundle on labelled recordings that it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gaitbench.data.conditions import find_name, format_names
from gaitbench.data.recording import Dataset
from gaitbench.errors import UserError
from gaitbench.evaluation.accuracy import Accuracy
from gaitbench.evaluation.curves import BundleEvaluation, LabelledScores, compute_roc
from gaitbench.inference.datasets import ScoredRecording, score_unseen_recordings
from gaitbench.inference.predictor import Predictor
from gaitbench.progress import Progress

OPEN_SET_FIELDS = (
    "equal_error_rate",
    *(f"{name}{suffix}" for name in ("enrolled_accepted", "strangers_accepted") for suffix in ("", "_low", "_high")),
)


def _evaluate_open_set(
    predictor: Predictor, scored: Sequence[ScoredRecording]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the values of `OPEN_SET_FIELDS`, which are None where they do not apply, and the ROC curve."""
    predictions, bundle_people = [predictor.predict(item.scores) for item in scored], predictor.bundle.metadata.people
    people = np.array([item.recording.person for item in scored])
    is_known = np.array([item.label is not None for item in scored])
    is_correct = np.array(
        [
            item.label is not None and bundle_people[item.label] == prediction["best_candidate"]
            for item, prediction in zip(scored, predictions, strict=True)
        ]
    )
    is_accepted = np.array([prediction["known"] for prediction in predictions])
    fields: dict[str, Any] = dict.fromkeys(OPEN_SET_FIELDS)
    if predictor.false_accept_rate is not None:
        for name, mask, outcomes in (
            ("enrolled_accepted", is_known, is_accepted & is_correct),
            ("strangers_accepted", ~is_known, is_accepted),
        ):
            if mask.any():
                fields |= Accuracy.from_outcomes(people[mask], outcomes[mask]).to_dict(name)
    if is_known.all():
        return fields, []
    match_scores = np.array([prediction["match"] for prediction in predictions])
    roc, fields["equal_error_rate"] = compute_roc(
        np.where(is_correct, match_scores, -np.inf)[is_known],
        people[is_known].tolist(),
        match_scores[~is_known],
        people[~is_known].tolist(),
    )
    return fields, roc


def evaluate_bundle(
    predictor: Predictor, dataset: Dataset, snr_db: Sequence[float], progress: Progress
) -> BundleEvaluation:
    """Score the recordings of `dataset` that the bundle was not fitted on.

    Args:
        predictor: The bundle and its threshold.
        dataset: The result of `open_labelled_dataset`.
        snr_db: The signal-to-noise ratios at which to score the known people's recordings too.
        progress: Receives progress updates and notes.
    """
    bundle, metadata = predictor.bundle, predictor.bundle.metadata
    if not any(find_name(person, metadata.people) for person in dataset.group_by_person()):
        raise UserError(
            f"{dataset.name} has none of the bundle's people: {format_names(metadata.people)}. Use these names in"
            " recordings.csv, or enrol the new people."
        )
    seen = (*(metadata.training_fingerprints or ()), *metadata.calibration_fingerprints)
    scored = score_unseen_recordings(bundle, dataset, seen, progress, snr_db)
    known, strangers = [s for s in scored if s.label is not None], [s for s in scored if s.label is None]
    if not known:
        raise UserError(f"{dataset.name} has no new recording of the bundle's people. Pass new recordings.")
    if not strangers:
        progress.note("There is no ROC curve or equal error rate: they need recordings of people outside the bundle.")
    labels = np.array([item.label for item in known])
    scores = LabelledScores(log_probabilities=[item.scores.log_probabilities for item in known], labels=labels)
    noisy_scores = [
        LabelledScores(log_probabilities=[item.noisy_log_probabilities[index] for item in known], labels=labels)
        for index in range(len(snr_db))
    ]
    open_set_fields, roc = _evaluate_open_set(predictor, scored)
    simulated, model = metadata.simulated or dataset.simulated, bundle.classifier.model
    model_name = model if isinstance(model, str) else model.name
    summary = {
        "model": model_name,
        "dataset": dataset.name,
        "simulated": simulated,
        "people": len(set(labels)),
        "recordings": len(known),
        "strangers": len({item.recording.person for item in strangers}),
        "stranger_recordings": len(strangers),
        "excluded_recordings": len(dataset.recordings) - len(scored),
        "chance": 1 / len(metadata.people),
        **scores.compute_accuracies(),
        **open_set_fields,
    }
    return BundleEvaluation(
        title=f"{model_name} on {dataset.name}" + (" (simulated)" if simulated else ""),
        summary=summary,
        cmc=scores.compute_cmc(),
        roc=roc,
        snr=[
            {"snr_db": ratio, **noisy.compute_accuracies()} for ratio, noisy in zip(snr_db, noisy_scores, strict=True)
        ],
        observation_time=scores.compute_accuracy_by_duration(bundle.classifier.clip_spec),
    )
