"""Saved views of MLflow's runs table, and the URLs of its pages. Importing this module does not import MLflow."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gaitbench.config.distributions import deserialize_space
from gaitbench.evaluation.leaderboard import group_by_ranking
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.reporting.columns import Ranking
from gaitbench.reporting.mlflow_fields import VIEW_TAG, get_display_tags
from gaitbench.store.records import Study
from gaitbench.training.fit_record import OBJECTIVE

VIEW_TAG_PREFIX = "mlflow.sharedViewState."
"""Before a view's key, in the experiment tag that stores the view."""
VIEW_KEY_PREFIX = "gaitbench-"
NAME_COLUMN, CREATED_COLUMN, DURATION_COLUMN = "attributes.`Run Name`", "runDateAndNestInfo", "duration"
"""MLflow always shows these. The second is pinned to the left, so a view hides it by leaving only its padding."""
CREATED_WIDTH_PIXELS = 25
CHARACTER_PIXELS, CELL_PADDING_PIXELS, NAME_PADDING_PIXELS = 7.2, 30, 54


@dataclass(frozen=True, kw_only=True)
class View:
    key: str
    name: str
    created_at_ms: int
    state: Mapping[str, Any]

    def serialize(self) -> str:
        """MLflow lists a view under Views only if it has a name and a time, and its state is a JSON string."""
        return json.dumps({"name": self.name, "createdAt": self.created_at_ms, "state": json.dumps(self.state)})


def build_view_key(workspace_id: str, subject_id: str) -> str:
    """Return the key of a benchmark's or a study's view. Ranks hold within a workspace, so each has its own views."""
    return f"{VIEW_KEY_PREFIX}{workspace_id[:8]}-{subject_id}"


def build_view_url(experiment_id: str, view_key: str, *, as_charts: bool = False) -> str:
    url = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={view_key}"
    return f"{url}&compareRunsMode=CHART" if as_charts else url


def build_run_url(experiment_id: str, run_id: str, page: str) -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}/{page}"


def _compute_width_pixels(texts: Iterable[str], padding_pixels: int = CELL_PADDING_PIXELS) -> int:
    return round(CHARACTER_PIXELS * max(map(len, texts))) + padding_pixels


def _build_column_state(names: Iterable[str], widths: Mapping[str, int]) -> dict[str, Any]:
    """Return the state that shows runs with `names`, and the columns in `widths`, in that order."""
    leading_widths = {
        NAME_COLUMN: _compute_width_pixels([*names, "Run Name"], NAME_PADDING_PIXELS),
        CREATED_COLUMN: CREATED_WIDTH_PIXELS,
    }
    return {
        "selectedColumns": list(widths),
        "columnOrder": [*leading_widths, *widths, DURATION_COLUMN],
        "columnWidths": {**leading_widths, **widths},
    }


def _build_ranking_view(workspace_id: str, ranking: Ranking) -> View:
    key = build_view_key(workspace_id, ranking[0].benchmark.id)
    tags_by_row = [get_display_tags(row, ranking) for row in ranking]
    widths = {
        f"tags.`{name}`": _compute_width_pixels([name, *(tags[name] for tags in tags_by_row)])
        for name in tags_by_row[0]
        if any(tags[name] for tags in tags_by_row)
    }
    latest_start = max(result.fit.started_at for row in ranking for result in row.test_results)
    state = {"searchFilter": f"tags.`{VIEW_TAG}` = '{key}'", "orderByKey": "tags.`rank`", "orderByAsc": True}
    return View(
        key=key,
        name=ranking[0].title,
        created_at_ms=round(1000 * latest_start),
        state=state | _build_column_state([row.label for row in ranking], widths),
    )


def build_ranking_views(workspace_id: str, rows: Sequence[LeaderboardRow]) -> list[View]:
    """Return a view per ranking, the most recently tested first."""
    views = [_build_ranking_view(workspace_id, ranking) for ranking in group_by_ranking(rows)]
    return sorted(views, key=lambda view: -view.created_at_ms)


def _build_chart_state(setting_names: Sequence[str]) -> dict[str, Any]:
    """Return a section with a scatter plot of the validation score against each setting."""
    section = {"uuid": "settings", "name": "Accuracy by setting", "display": True, "isReordered": True, "columns": 2}
    charts = [
        {
            "type": "SCATTER",
            "uuid": f"setting-{name}",
            "metricSectionId": section["uuid"],
            "xaxis": {"type": "PARAM", "key": name},
            "yaxis": {"type": "METRIC", "key": OBJECTIVE},
        }
        for name in setting_names
    ]
    return {
        "compareRunCharts": charts,
        "compareRunSections": [section],
        "runsHiddenMode": "SHOW_ALL",
    }


def build_study_view(workspace_id: str, study: Study, run_id: str, created_at_ms: int) -> View:
    """Return the view of the trials under the run `run_id`, best first, with a column per searched setting."""
    setting_names = [name for name, values in deserialize_space(study.key.space).items() if values.size > 1]
    widths = {"tags.`status`": _compute_width_pixels(["out-of-memory"]), f"metrics.`{OBJECTIVE}`": 190}
    widths |= {f"params.`{name}`": _compute_width_pixels([name, "0.00000"]) for name in setting_names}
    state = {
        "searchFilter": f"tags.`gaitbench.parent` = '{run_id}'",
        "orderByKey": f"metrics.`{OBJECTIVE}`",
        "orderByAsc": False,
    }
    return View(
        key=build_view_key(workspace_id, study.id),
        name=f"{study.title}, seed {study.key.seed}" if study.key.seed else study.title,
        created_at_ms=created_at_ms,
        state=state
        | _build_column_state([f"{study.key.label} trial 1000"], widths)
        | _build_chart_state(setting_names),
    )
