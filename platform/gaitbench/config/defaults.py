"""Defaults that `--help` prints. This module imports nothing, so that the command line starts quickly."""

DEFAULT_WORKSPACE = "gaitbench-workspace"
DEFAULT_MODELS = ("gaitnet", "tcn", "dsda", "cnn2d", "vgg16", "resnet18", "supervector", "resnet18-imagenet")
DEFAULT_BUDGET = "15m"
