"""The networks, one per file. Each maps clips [batch, frames, rows] to logits [batch, people].

A row is a velocity bin. Submodule and parameter attribute names are keys in stored bundles and must not change.
"""
