"""Intervals and paired tests for accuracies. They take one value per independent unit, which a clip never is.

SciPy and scikit-learn are slow to import, so they are imported only when a value is computed.
"""

import numpy as np
from numpy.typing import ArrayLike

from gaitbench.radar.grid import Floats

ALPHA = 0.05
RESAMPLE_COUNT = 20_000
PSEUDO_PERSON_WEIGHT = 0.8
"""With one recording per person, 1 gives the Clopper-Pearson interval, and 0.8 a minimum coverage of 0.935."""
PSEUDO_RECORDING_COUNT = 2


def _compute_bound(accuracies: Floats, weights: Floats, pseudo_accuracy: float, quantile: float) -> Floats:
    """Return `quantile` of the Bayesian bootstrap's mean, from the beta distribution with its mean and variance."""
    from scipy import special

    accuracies = np.insert(accuracies, 0, pseudo_accuracy, axis=-1)
    weights = np.insert(weights, 0, PSEUDO_PERSON_WEIGHT)
    mean = np.average(accuracies, -1, weights)
    variance = np.average((accuracies - mean[..., None]) ** 2, -1, weights) / (weights.sum() + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        concentration = mean * (1 - mean) / variance - 1
        bound = special.betaincinv(mean * concentration, (1 - mean) * concentration, quantile)
    return np.where((accuracies == pseudo_accuracy).all(-1), pseudo_accuracy, bound)


def compute_accuracy_bounds(correct_counts: Floats, total_counts: Floats, *, balanced: bool) -> tuple[Floats, Floats]:
    """Vectorise `compute_accuracy_interval` over `correct_counts` [..., people]. `total_counts` are positive."""
    # Unequal weights are scaled to sum to Kish's effective sample size.
    weights = np.ones(len(total_counts)) if balanced else total_counts * total_counts.sum() / (total_counts**2).sum()
    accuracies = correct_counts / total_counts
    return _compute_bound(accuracies, weights, 0.0, ALPHA / 2), _compute_bound(accuracies, weights, 1.0, 1 - ALPHA / 2)


def compute_accuracy_interval(
    correct_counts: ArrayLike, total_counts: ArrayLike, *, balanced: bool = True
) -> tuple[float, float]:
    """Return a 95% interval of the accuracy in the population from which the people were drawn.

    It is a Bayesian bootstrap over people. A few people often have similar accuracies by chance, so each bound adds a
    pseudo-person: one who is never identified for the lower bound, and one who always is for the upper bound. Only
    each person's accuracy enters the variance, so overlapping clips, repeats and folds do not narrow the interval.

    Args:
        correct_counts: Each person's number of correct predictions.
        total_counts: Each person's number of predictions. A person with none is ignored.
        balanced: Whether every person has the same weight. Otherwise every prediction has.
    """
    correct, total = np.asarray(correct_counts, float), np.asarray(total_counts, float)
    low, high = compute_accuracy_bounds(correct[total > 0], total[total > 0], balanced=balanced)
    return float(low), float(high)


def compute_cohort_p_values(differences: Floats, weights: Floats) -> Floats:
    """Return two-sided p-values for two models having the same accuracy on these people.

    It is McNemar's test, extended to weighted and fractional outcomes. The variance includes pseudo-recordings of the
    largest weight, since the few recordings of a person who has a large weight per recording can all agree by chance.

    Args:
        differences: [comparisons, recordings]. The difference between two models' accuracies on each recording.
        weights: [recordings]. Each recording's weight in the accuracy.
    """
    from scipy import special

    terms = differences * weights
    pseudo_terms = np.abs(differences).max(1) * weights.max()
    deviations = np.sqrt((terms**2).sum(1) + PSEUDO_RECORDING_COUNT * pseudo_terms**2)
    z_scores = np.divide(np.abs(terms.sum(1)), deviations, out=np.zeros(len(terms)), where=deviations > 0)
    return 2 * special.ndtr(-z_scores)


def compute_population_p_values(differences: Floats) -> Floats:
    """Return two-sided p-values for two models having the same accuracy on other people, from a sign-flip test.

    Args:
        differences: [comparisons, people]. The difference between two models' accuracies on each person.
    """
    from scipy import stats

    # Permuting the signs alone lets all comparisons share them, which turns the statistic into one matrix product.
    return stats.permutation_test(
        (np.ones(differences.shape[1]),),
        lambda signs, axis: signs @ differences.T,
        permutation_type="samples",
        n_resamples=RESAMPLE_COUNT,
        batch=1000,
        rng=0,
    ).pvalue


def adjust_holm(p_values: ArrayLike) -> Floats:
    """Return `p_values` with Holm's correction for testing them all."""
    p_values = np.asarray(p_values, float)
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def compute_cohen_kappa(first: ArrayLike, second: ArrayLike) -> float | None:
    """Return Cohen's kappa between two labellings, or None if both are one constant."""
    from sklearn.metrics import cohen_kappa_score

    return None if len(np.unique([first, second])) < 2 else float(cohen_kappa_score(first, second))


def count_agreement(first_is_correct: ArrayLike, second_is_correct: ArrayLike) -> list[list[int]]:
    """Return [[both correct, only the first], [only the second, neither]], as in the DSDA paper's Table 7."""
    first, second = np.asarray(first_is_correct), np.asarray(second_is_correct)
    return [[int((row & column).sum()) for column in (second, ~second)] for row in (first, ~first)]
