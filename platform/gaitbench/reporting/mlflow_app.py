"""MLflow's web application, with first-visit preferences that suit a leaderboard. Only `gaitbench ui` imports it."""

import json
from pathlib import Path

from fastapi.responses import HTMLResponse
from mlflow.server import app as flask_app
from mlflow.server.asgi import app

FIRST_VISIT_PREFERENCES = {
    "mlflow.workflowType_v1": json.dumps(
        "machine_learning"
    ),  # Otherwise experiments open on pages for language models.
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",  # Otherwise a chat panel covers a quarter of the table.
}
"""By their key in the browser's local storage. MLflow's server has no option for them."""


def _render_index() -> HTMLResponse:
    script = (
        f"for (const [key, value] of {json.dumps([*FIRST_VISIT_PREFERENCES.items()])}) localStorage[key] ??= value;"
    )
    html = Path(flask_app.static_folder, "index.html").read_text()
    return HTMLResponse(html.replace("<head>", f"<head><script>{script}</script>", 1))


app.add_api_route("/", _render_index)
app.router.routes.insert(0, app.router.routes.pop())  # Ahead of MLflow's route for every path.
