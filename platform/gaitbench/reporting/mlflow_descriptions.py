"""The Markdown descriptions of MLflow's experiments and runs, which link them to each other."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gaitbench.evaluation.rows import FoldResult, LeaderboardRow
from gaitbench.reporting.columns import build_legend, format_settings
from gaitbench.reporting.confusion import ConfusedPair
from gaitbench.reporting.mlflow_views import VIEW_KEY_PREFIX, VIEW_TAG_PREFIX, build_view_url

DESCRIPTION_TAG = "mlflow.note.content"
MAX_RUN_DESCRIPTION_LENGTH = 8000
"""MLflow's limit for a run's tag."""
MAX_LINKED_VIEWS = 30
SEARCHES_DESCRIPTION = "Choose a search under **Views**. A `stopped` trial was ended early because others did better."


@dataclass(frozen=True, kw_only=True)
class SearchLinks:
    """The URLs for one fold of a row."""

    trials: str
    charts: str
    best_trial: str | None
    """None if the trial's file has been deleted."""


def escape_text(text: str) -> str:
    """Write as character references whatever MLflow's Markdown would read as markup, a link, a mention or an emoji."""
    return re.sub(r"[^\w ,.()%-]|_|\.(?=[a-zA-Z])", lambda match: f"&#{ord(match[0])};", text)


def describe_leaderboard(experiment_id: str, experiment_tags: Mapping[str, str]) -> str:
    """Return links to the ranking views in `experiment_tags`, which may be those of several workspaces."""
    views = {
        name.removeprefix(VIEW_TAG_PREFIX): json.loads(value)
        for name, value in experiment_tags.items()
        if name.startswith(VIEW_TAG_PREFIX + VIEW_KEY_PREFIX)
    }
    keys = sorted(views, key=lambda key: (-views[key]["createdAt"], key))[:MAX_LINKED_VIEWS]
    links = [f"[{escape_text(views[key]['name'])}]({build_view_url(experiment_id, key)})" for key in keys]
    if not links:
        return "Nothing has been tested yet."
    # MLflow shows only the first line until the description is expanded.
    blocks = [
        f"Latest ranking: {links[0]}. Others are under **Views**.",
        "\n".join(f"- {link}" for link in links[1:]),
        f"Only the rows of one ranking can be compared. {build_legend(['recording', 'tied'])}",
    ]
    return "\n\n".join(filter(None, blocks))


def describe_study(links: SearchLinks) -> str:
    return f"[All trials]({links.trials}) · [Accuracy by setting]({links.charts})"


def _describe_fold_links(fold: FoldResult, links: SearchLinks) -> str:
    trial_link = f"[Curves of the winning trial]({links.best_trial}) · " if links.best_trial else ""
    return f"Fold {fold.study.fold}: {trial_link}{describe_study(links)}"


def describe_row(
    row: LeaderboardRow,
    *,
    ranking_url: str,
    confusion_url: str,
    links_by_fold: Sequence[SearchLinks],
    confused_pairs: Sequence[ConfusedPair],
) -> str:
    """Return a row's description. It has nothing that depends on the other rows, so it is written only once."""
    pair_lines = [
        f"- {escape_text(pair.person)} as {escape_text(pair.predicted)}: {pair.clip_count} of {pair.total_count} clips"
        for pair in confused_pairs
    ]
    blocks = [  # The links come first, because MLflow shows only three lines until the description is expanded.
        f"[{escape_text(row.benchmark.title)}]({ranking_url}) · [Confusion matrix]({confusion_url})",
        *(_describe_fold_links(fold, links) for fold, links in zip(row.folds, links_by_fold, strict=True)),
        f"Held out: {row.held_out}. {'Most often confused:' if pair_lines else 'No clip was confused.'}",
        "\n".join(pair_lines),
        *(
            f"Settings of fold {fold}: {escape_text(format_settings(settings))}"
            for fold, settings in zip(row.benchmark.folds, row.settings, strict=True)
        ),
    ]
    while len("\n\n".join(blocks)) > MAX_RUN_DESCRIPTION_LENGTH:  # A row can have dozens of folds.
        blocks.pop()
    return "\n\n".join(filter(None, blocks))
