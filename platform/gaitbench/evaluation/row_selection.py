"""Selects the leaderboard row that a command works on."""

from collections.abc import Sequence

from gaitbench.data.conditions import find_name
from gaitbench.errors import UserError
from gaitbench.evaluation.leaderboard import build_leaderboard, group_by_ranking
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.store.inputs import LATEST_COMMAND
from gaitbench.store.workspace import Workspace


def select_ranking(workspace: Workspace, ranking_id: str | None = None) -> list[LeaderboardRow]:
    """Return the ranking whose ID starts with `ranking_id`. The default is the last that the latest search tested."""
    rankings = group_by_ranking(build_leaderboard(workspace))
    if not rankings:
        raise UserError("Nothing has been tested yet. Run `gaitbench search` first.")
    if ranking_id is None:
        latest_ids = (workspace.read_input(LATEST_COMMAND) or {}).get("rankings", [])
        candidates = [ranking for ranking in rankings if ranking[0].benchmark.id in latest_ids] or rankings
        return max(candidates, key=lambda ranking: max(result.number for row in ranking for result in row.test_results))
    matches = [ranking for ranking in rankings if ranking[0].benchmark.id.startswith(ranking_id)]
    if len(matches) != 1:
        lines = [f"{ranking[0].benchmark.id[:8]}  {ranking[0].title}" for ranking in rankings]
        raise UserError("\n".join([f"--ranking {ranking_id} must be one of these IDs:", *lines]))
    return matches[0]


def select_row(ranking: Sequence[LeaderboardRow], label: str) -> LeaderboardRow:
    """Return the row of `ranking` with `label`, or raise a `UserError` that lists the labels."""
    rows_by_label = {row.label: row for row in ranking}
    match = find_name(label, rows_by_label) or find_name(label.rpartition("/")[2], rows_by_label)
    if match is None:
        raise UserError(f"--model {label} is no row of {ranking[0].title}. Choose from {', '.join(rows_by_label)}.")
    return rows_by_label[match]
