"""Chooses between an MLflow server and the workspace's own store."""

import os
import re

from gaitbench.progress import Progress

VARIABLE = "MLFLOW_TRACKING_URI"
SERVER_PREFIXES = ("http://", "https://", "databricks")


def hide_password(uri: str) -> str:
    """Return `uri`, or a message that contains it, without the credentials in it."""
    return re.sub(r"(?<=://)[^\s/]*@", "", uri)


def choose_tracking_uri(option: str | None, progress: Progress) -> str | None:
    """Return the server that `--tracking-uri` or MLFLOW_TRACKING_URI names, or None for the workspace's store.

    Args:
        option: The value of `--tracking-uri`. `local` selects the workspace's store.
        progress: Is told what became of the variable.
    """
    if option:
        return None if option == "local" else option
    uri = os.environ.get(VARIABLE, "").strip()
    if uri.lower().startswith(SERVER_PREFIXES):
        progress.note(
            f"Logging to {VARIABLE}={hide_password(uri)}. For the workspace's store, pass --tracking-uri local."
        )
        return uri
    if uri:  # `mlflow.set_tracking_uri` sets it too, as when a notebook reads another workspace's database.
        progress.note(f"{VARIABLE}={hide_password(uri)} is no server, so it is not used. --tracking-uri can name it.")
    return None
