"""Clusters and executors. No other package imports Ray."""
