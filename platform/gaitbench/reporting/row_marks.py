"""The conditions that affect how a leaderboard row compares with others. Every view takes them from here."""

from dataclasses import dataclass

from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.store.keys import BenchmarkKey
from gaitbench.store.records import SELECTED_ON_TEST_DATA_NOTE


@dataclass(frozen=True, kw_only=True)
class RowMark:
    name: str
    """One or two words, for MLflow's narrow table."""
    note: str
    """The full text, for every other view."""


def list_row_marks(row: LeaderboardRow) -> list[RowMark]:
    marks = []
    if row.widths != [1.0]:
        marks.append(RowMark(name="reduced width" if row.widths[0] < 1 else "widened", note=_describe_widths(row)))
    if row.scores.open_set:
        equal_error_rate = row.scores.open_set.equal_error_rate
        note = f"rank-1 among {len(row.scores.people)} enrolled, equal error rate {equal_error_rate:.3f}"
        marks.append(RowMark(name="open set", note=note))
    if row.is_undertrained:
        note = f"undertrained: {int(100 * row.completed_fraction)}% of its epochs"
        marks.append(RowMark(name="undertrained", note=note))
    if row.is_pretrained:
        marks.append(RowMark(name="pretrained", note="pretrained"))
    if row.has_smaller_budget:
        note = f"less time: {row.budget_s / row.max_budget_s:.0%} of the largest budget"
        marks.append(RowMark(name="less time", note=note))
    if row.selected_on_test_data:
        marks.append(RowMark(name="chosen here", note=SELECTED_ON_TEST_DATA_NOTE))
    if row.repeat_count > 1:
        note = f"{row.repeat_count} seeds, sd {row.scores.recording.balanced_accuracy_seed_sd:.3f}"
        marks.append(RowMark(name=f"{row.repeat_count} seeds", note=note))
    return marks


def _describe_widths(row: LeaderboardRow) -> str:
    return "width " + "/".join(f"{width:g}" for width in row.widths)


def format_row_notes(row: LeaderboardRow) -> str:
    return "; ".join(mark.note for mark in list_row_marks(row))


def list_benchmark_marks(benchmark: BenchmarkKey) -> list[str]:
    """Return the marks in a ranking's title, for the views that do not show the title."""
    return [name for name, applies in (("LEAKY", benchmark.leaky), ("simulated", benchmark.simulated)) if applies]
