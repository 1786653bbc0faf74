"""The audit's figures, and the verdict that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gaitbench.evaluation import statistics
from gaitbench.radar.grid import Floats
from gaitbench.store.records import AuditCheck
from gaitbench.training import metrics

# These names are stored, and are part of the API's results.
HELD_OUT, SHUFFLED_CLIPS, SAME_SITE = "held out", "shuffled clips", "same site only"
SITE, SHUFFLED_LABELS, HELD_OUT_DAY = "site alone", "shuffled labels", "held-out day"
NO_MOTION = "no motion"
CHECK_DESCRIPTIONS = {
    HELD_OUT: "The protocol's own score",
    SHUFFLED_CLIPS: "With clips of the test recordings in training",
    NO_MOTION: "With each recording's frames averaged over time",
    SAME_SITE: "Choosing only among the people of the recording's site",
    SITE: "Predicting the site of people who were not trained on",
    SHUFFLED_LABELS: "Trained with the recordings' labels permuted",
    HELD_OUT_DAY: "Tested on a day that was not trained on",
}
MIN_MARGIN_RATIO = 0.5
"""A stricter check that keeps less than this fraction of the margin over chance shows a leak."""
MAX_STATIC_MARGIN_RATIO = 0.9
"""If the time averages keep more of the margin over chance, per clip and per recording, the score needs no gait."""


@dataclass(frozen=True, kw_only=True)
class AuditPredictions:
    """One check's test clips. Each array has an entry per clip."""

    log_probabilities: Floats
    """[clips, classes]. An excluded class has -inf."""
    labels: metrics.Ints
    recording_ids: NDArray[np.str_]
    group_ids: NDArray[np.str_]
    """The same for recordings that are not independent."""
    people: NDArray[np.str_]


def restrict_to_sites(
    predictions: AuditPredictions,
    people: Sequence[str],
    sites_by_person: Mapping[str, set[str]],
    clip_sites: Sequence[str],
) -> AuditPredictions:
    """Exclude the people who were never recorded at a clip's site, and the clips for which that leaves no choice.

    Args:
        predictions: Those of the protocol's own test.
        people: The name of each class.
        sites_by_person: Where each person was recorded.
        clip_sites: Each clip's site.
    """
    is_allowed = np.array([[site in sites_by_person[person] for person in people] for site in clip_sites])
    has_choice = is_allowed.sum(1) > 1
    return AuditPredictions(
        log_probabilities=np.where(is_allowed, predictions.log_probabilities, -np.inf)[has_choice],
        labels=predictions.labels[has_choice],
        recording_ids=predictions.recording_ids[has_choice],
        group_ids=predictions.group_ids[has_choice],
        people=predictions.people[has_choice],
    )


def compute_check(name: str, predictions: AuditPredictions) -> AuditCheck:
    """Return the figures of the check `name`. Every person has the same weight in them."""
    log_probabilities, labels, people = predictions.log_probabilities, predictions.labels, predictions.people
    is_correct, weights = log_probabilities.argmax(1) == labels, metrics.compute_person_weights(people)
    # The audit is about these people, so the unit is a recording's group. In these two checks, a person's recordings
    # tend to be all correct or all wrong by chance, so the unit is the person.
    units = people if name in (SITE, SHUFFLED_LABELS) else predictions.group_ids
    unit_indices = np.unique_inverse(units).inverse_indices
    low, high = statistics.compute_accuracy_interval(
        np.bincount(unit_indices, is_correct * weights), np.bincount(unit_indices, weights), balanced=False
    )
    chance = np.average(1 / np.isfinite(log_probabilities).sum(1), weights=weights)
    if name == SITE:  # Sites differ in size, so the baseline is to predict the largest.
        chance = np.bincount(labels, weights).max() / weights.sum()
    pooled, first_clips = metrics.pool_clips(log_probabilities, predictions.recording_ids)
    recording_weights = metrics.compute_person_weights(people[first_clips])
    return AuditCheck(
        name=name,
        clip_accuracy=float(np.average(is_correct, weights=weights)),
        clip_accuracy_low=low,
        clip_accuracy_high=high,
        recording_accuracy=float(np.average(pooled.argmax(1) == labels[first_clips], weights=recording_weights)),
        chance=float(chance),
    )


def _is_above_chance(check: AuditCheck) -> bool:
    return check.clip_accuracy_low > check.chance


def _compute_margin(check: AuditCheck) -> float:
    return (check.clip_accuracy - check.chance) / (1 - check.chance)


def _is_explained_without_motion(static: AuditCheck, held_out: AuditCheck) -> bool:
    pairs = (static.clip_accuracy, held_out.clip_accuracy), (static.recording_accuracy, held_out.recording_accuracy)
    return all(
        static_accuracy - static.chance > MAX_STATIC_MARGIN_RATIO * (accuracy - held_out.chance)
        for static_accuracy, accuracy in pairs
    )


def _list_errors(checks: Mapping[str, AuditCheck], has_site_per_person: bool) -> list[str]:
    held_out, errors = checks[HELD_OUT], []
    if _is_above_chance(checks[SHUFFLED_LABELS]):
        errors.append("A model is above chance with shuffled labels, so the labels leak.")
    if not _is_above_chance(held_out):
        errors.append("The accuracy on held-out recordings is not above chance.")
        if _is_above_chance(checks[SHUFFLED_CLIPS]):
            errors.append("With shuffled clips the model recognises recordings, not people.")
    else:
        if _is_explained_without_motion(checks[NO_MOTION], held_out):
            errors.append(
                f"Static content, such as a tone or the room, explains the score: with no motion it is"
                f" {checks[NO_MOTION].clip_accuracy:.3f}."
            )
        for name, cause in ((SAME_SITE, "the site"), (HELD_OUT_DAY, "the day of recording")):
            check = checks.get(name)
            if check and _compute_margin(check) < MIN_MARGIN_RATIO * _compute_margin(held_out):
                figures = f"{check.clip_accuracy:.3f}, where chance is {check.chance:.3f}"
                errors.append(f"Most of the score is owed to {cause}: without it, {figures}.")
    if has_site_per_person:
        errors.append("No two people share a site, so the site identifies the person.")
    return errors


def _list_warnings(checks: Mapping[str, AuditCheck], has_site_per_person: bool, holds_out_day: bool) -> list[str]:
    held_out, leaky, warnings = checks[HELD_OUT], checks[SHUFFLED_CLIPS], []
    if _is_above_chance(held_out) and leaky.clip_accuracy_low > held_out.clip_accuracy:
        scores = f"from {held_out.clip_accuracy:.3f} to {leaky.clip_accuracy:.3f}"
        warnings.append(f"Shuffling clips would inflate the score {scores}.")
    if SITE in checks and _is_above_chance(checks[SITE]):
        warnings.append("The site can be told from an unknown person's recording, so it narrows down the person.")
    if SAME_SITE not in checks and not has_site_per_person:
        warnings.append("The data does not name two sites, so the effect of the room is untested.")
    if HELD_OUT_DAY not in checks and not holds_out_day:
        warnings.append("No day could be held out, so the score says nothing about another day.")
    return warnings


def compute_verdict(
    checks: Mapping[str, AuditCheck], *, has_site_per_person: bool, holds_out_day: bool
) -> tuple[bool, list[str]]:
    """Return whether the data passes, and sentences that say why.

    Args:
        checks: By name.
        has_site_per_person: Whether there are several sites, and no two people share one.
        holds_out_day: Whether the protocol itself holds a day out.
    """
    errors = _list_errors(checks, has_site_per_person)
    summary = "FLAGGED: do not report this score as gait." if errors else "PASSED: these checks found no leak."
    return not errors, [summary, *errors, *_list_warnings(checks, has_site_per_person, holds_out_day)]
