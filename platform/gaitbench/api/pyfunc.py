"""The loader that `mlflow.pyfunc.load_model` calls. Every stored `MLmodel` file names this module."""

from dataclasses import dataclass
from typing import Any

from gaitbench.api.bundles import predict
from gaitbench.training.bundle import Bundle, load_bundle


@dataclass(frozen=True)
class _PyfuncModel:
    bundle: Bundle

    def predict(self, model_input: Any) -> Any:
        """Return the result of `api.predict` as a pandas frame.

        Args:
            model_input: The paths of recordings, or a frame with them in its `file` column.
        """
        files = model_input["file"] if hasattr(model_input, "columns") else model_input
        return predict(self.bundle, files, closed_set=not self.bundle.calibration).to_pandas()


def _load_pyfunc(path: str) -> _PyfuncModel:
    # Any MLflow model can run code, so a caller of `load_model` already trusts it.
    return _PyfuncModel(load_bundle(path, trust_code=True))
