"""What the autoscaler of `ray up` can start, and why nodes are missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gaitbench.config.yaml_io import load_mapping

BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
INSTALLING_STATUSES = ("syncing-files", "setting-up")
TRANSIENT_ERROR_PREFIXES = ("Insufficient", "SpotMaxPriceTooLow", "RequestLimitExceeded", "Unfulfillable")
"""AWS's codes for launch failures that end without any action by the user."""


def read_autoscaler_limits() -> tuple[float, float]:
    """On the head: return the CPUs and GPUs that the configuration of `ray up` lets the autoscaler reach."""
    path = Path.home() / BOOTSTRAP_FILE
    config = load_mapping(path, "Ray's configuration") if path.exists() and path.stat().st_size > 2 else {}
    cpu_count = gpu_count = 0
    for name, node_type in config.get("available_node_types", {}).items():
        worker_count = min(node_type.get("max_workers", 0), config.get("max_workers", 0))
        node_count = worker_count + (name == config["head_node_type"])
        resources = node_type.get("resources") or {}
        cpu_count += node_count * resources.get("CPU", 0)
        gpu_count += node_count * resources.get("GPU", 0)
    return cpu_count, gpu_count


@dataclass(frozen=True, kw_only=True)
class AutoscalerStatus:
    """The nodes that are not up. It is empty on a cluster without the autoscaler of `ray up`."""

    pending_nodes: tuple[tuple[str, str], ...] = ()
    """The address and the status of each."""
    failed_addresses: tuple[str, ...] = ()
    launch_errors: tuple[tuple[str, str], ...] = ()
    """The provider's code and message, for each node type whose last launch failed."""

    @classmethod
    def from_report(cls, report: Mapping[str, Any]) -> Self:
        """Parse `report`, which is Ray's AutoscalerSummary as JSON."""
        records = report.get("node_availability_summary", {}).get("node_availabilities", {}).values()
        failures = [record["unavailable_node_information"] for record in records if not record["is_available"]]
        return cls(
            pending_nodes=tuple((str(address), status) for address, _, status in report.get("pending_nodes", ())),
            failed_addresses=tuple(str(address) for address, _ in report.get("failed_nodes", ())),
            launch_errors=tuple((failure["category"], failure["description"]) for failure in failures),
        )

    @property
    def is_installing(self) -> bool:
        return any(status in INSTALLING_STATUSES for _, status in self.pending_nodes)

    @property
    def is_out_of_capacity(self) -> bool:
        """Whether the provider has no instance now, but may have one later."""
        return any(code.startswith(TRANSIENT_ERROR_PREFIXES) for code, _ in self.launch_errors)

    @property
    def is_launch_refused(self) -> bool:
        """Whether no node can come until the user changes a quota, a permission or the configuration."""
        return bool(self.launch_errors) and not self.is_out_of_capacity and not self.pending_nodes

    def __str__(self) -> str:
        parts = [f"{code}: {message.rstrip('.')}" for code, message in self.launch_errors]
        parts += [f"{address} is {status}" for address, status in self.pending_nodes]
        parts += [f"{address} failed" for address in self.failed_addresses]
        return "; ".join(parts) or "no node is starting"
