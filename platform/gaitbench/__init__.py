"""Hyperparameter search and benchmarks for identifying people by their radar gait. See `gaitbench.api`."""

from gaitbench import environment

environment.disable_telemetry()
