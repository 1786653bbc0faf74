import itertools

import numpy as np
import pytest
from scipy import stats

from gaitbench.evaluation import statistics

PERSON_COUNTS = [3, 5, 10, 100]
RECORDING_COUNT_PATTERNS = [[1], [3], [20], [2, 5, 12], [50] + [1] * 99]
"""Each person's number of test recordings. A pattern is repeated or cut to the cohort's size."""
CLIPS_PER_RECORDING = 10


def draw_rates(rng, mean, correlation, size=None):
    """Draw from the beta distribution with `mean`, under which two outcomes with one rate have `correlation`."""
    mean, concentration = np.clip(mean, 1e-6, 1 - 1e-6), 1 / correlation - 1
    return rng.beta(mean * concentration, (1 - mean) * concentration, size)


def draw_recording_accuracies(rng, rates, level):
    """Draw one accuracy per entry of `rates`. The clips of a recording are strongly correlated."""
    if level == "recording":
        return rng.binomial(1, rates).astype(float)
    return rng.binomial(CLIPS_PER_RECORDING, draw_rates(rng, rates, 0.6)) / CLIPS_PER_RECORDING


def average_by_person(accuracies, recording_counts):
    return np.add.reduceat(accuracies, np.cumsum(recording_counts) - recording_counts, axis=-1) / recording_counts


def simulate_intervals(person_count, level, *, accuracy, correlation, pattern, balanced=True, run_count=1000):
    """Return the lower and the upper bounds of `run_count` simulated cohorts."""
    rng, counts = np.random.default_rng(0), np.resize(pattern, person_count)
    rates = draw_rates(rng, accuracy, correlation, (run_count, person_count)).repeat(counts, axis=1)
    total_counts = counts * (CLIPS_PER_RECORDING if level == "clip" else 1)
    correct_counts = (average_by_person(draw_recording_accuracies(rng, rates, level), counts) * total_counts).round()
    return statistics.compute_accuracy_bounds(correct_counts, total_counts, balanced=balanced)


def test_kappa_of_table_7_in_the_dsda_paper():
    counts = [[1082, 246], [40, 122]]
    first, second = np.repeat(list(itertools.product([True, False], repeat=2)), np.ravel(counts), axis=0).T
    assert statistics.count_agreement(first, second) == counts
    assert statistics.compute_cohen_kappa(first, second) == pytest.approx(0.364, abs=5e-4)


@pytest.mark.parametrize("level", ["recording", "clip"])
@pytest.mark.parametrize("person_count", PERSON_COUNTS)
def test_interval_covers_the_population_accuracy(person_count, level):
    cases = itertools.product([0.25, 0.5, 0.8, 0.97], [0.01, 0.1, 0.4], RECORDING_COUNT_PATTERNS)
    for accuracy, correlation, pattern in cases:
        for balanced in (True, False) if len(pattern) > 1 else (True,):
            low, high = simulate_intervals(
                person_count, level, accuracy=accuracy, correlation=correlation, pattern=pattern, balanced=balanced
            )
            assert np.mean((low <= accuracy) & (accuracy <= high)) >= 0.93, (accuracy, correlation, pattern, balanced)
            assert np.all(high - low > 0.01)


@pytest.mark.parametrize("person_count", [2, 3, 4, 5, 9, 10, 30, 100])
def test_exact_coverage_with_one_recording_per_person(person_count):
    accuracies, successes = np.linspace(0.005, 0.995, 199), np.arange(person_count + 1)[:, None]
    outcomes, total_counts = np.arange(person_count) < successes, np.ones(person_count)
    low, high = np.transpose([statistics.compute_accuracy_interval(row, total_counts) for row in outcomes])
    is_covered = (low[:, None] <= accuracies) & (accuracies <= high[:, None])
    assert (stats.binom.pmf(successes, person_count, accuracies) * is_covered).sum(0).min() >= 0.93
    assert np.all(low < high)


@pytest.mark.parametrize(("person_count", "max_width"), [(3, 0.65), (5, 0.5), (10, 0.32), (100, 0.075)])
def test_interval_is_not_wider_than_documented(person_count, max_width):
    low, high = simulate_intervals(person_count, "recording", accuracy=0.8, correlation=0.1, pattern=[20])
    assert np.mean(high - low) <= max_width


def test_repeated_predictions_do_not_narrow_the_interval():
    correct_counts, total_counts = np.array([1, 2, 3, 3]), np.array([3, 3, 3, 4])
    expected = statistics.compute_accuracy_interval(correct_counts, total_counts)
    assert statistics.compute_accuracy_interval(50 * correct_counts, 50 * total_counts) == pytest.approx(expected)


def simulate_differences(rng, first_rates, second_rates, recording_counts, level):
    """Return two models' differences in accuracy [runs, recordings], from their rates [runs, people]."""
    first, second = (
        draw_recording_accuracies(rng, rates.repeat(recording_counts, axis=1), level)
        for rates in (first_rates, second_rates)
    )
    return first - second


@pytest.mark.parametrize("level", ["recording", "clip"])
@pytest.mark.parametrize("person_count", PERSON_COUNTS)
def test_cohort_test_rarely_separates_equal_models(person_count, level):
    rng, run_count = np.random.default_rng(0), 2000 if person_count == 100 else 4000
    for accuracy, correlation, pattern in itertools.product([0.5, 0.9], [0.01, 0.3], RECORDING_COUNT_PATTERNS):
        counts = np.resize(pattern, person_count)
        rates = draw_rates(rng, accuracy, correlation, (run_count, person_count))
        # The models have the same balanced accuracy on these people, but each is better on different ones.
        differences = simulate_differences(rng, rates, rng.permuted(rates, axis=1), counts, level)
        p_values = statistics.compute_cohort_p_values(differences, (1 / counts).repeat(counts))
        assert np.mean(p_values < statistics.ALPHA) <= 0.06, (accuracy, correlation, pattern)


def test_cohort_test_allows_for_people_with_few_recordings():
    counts = np.array([150, 1, 1, 1, 1, 1])
    first_rates, second_rates = np.tile([[[1] + [0.95] * 5], [[0.75] + [1] * 5]], (1, 2000, 1))
    differences = simulate_differences(np.random.default_rng(0), first_rates, second_rates, counts, "recording")
    p_values = statistics.compute_cohort_p_values(differences, (1 / counts).repeat(counts))
    assert np.mean(p_values < statistics.ALPHA) <= 0.06


def test_cohort_test_detects_a_real_difference():
    counts, rates = np.full(5, 20), np.ones((2000, 5))
    differences = simulate_differences(np.random.default_rng(0), 0.9 * rates, 0.7 * rates, counts, "recording")
    assert np.mean(statistics.compute_cohort_p_values(differences, np.ones(100)) < statistics.ALPHA) >= 0.9


@pytest.mark.parametrize("level", ["recording", "clip"])
@pytest.mark.parametrize("person_count", PERSON_COUNTS)
def test_population_test_rarely_separates_equal_models(person_count, level, monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLE_COUNT", 2000)
    rng = np.random.default_rng(0)
    for accuracy, correlation, pattern in itertools.product([0.5, 0.9], [0.01, 0.3], RECORDING_COUNT_PATTERNS[1::2]):
        counts = np.resize(pattern, person_count)
        first_rates, second_rates = draw_rates(rng, accuracy, correlation, (2, 4000, person_count))
        differences = average_by_person(simulate_differences(rng, first_rates, second_rates, counts, level), counts)
        p_values = statistics.compute_population_p_values(differences)
        assert np.mean(p_values < statistics.ALPHA) <= 0.06, (accuracy, correlation, pattern)


def test_population_test_is_exact_for_few_people():
    differences = np.array([[1.0] * 6, [1, 1, 1, -1, -1, -1], [0] * 6])
    assert statistics.compute_population_p_values(differences) == pytest.approx([2 / 64, 1, 1])


def test_holm_correction():
    assert statistics.adjust_holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
