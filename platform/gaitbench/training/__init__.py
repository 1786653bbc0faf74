"""The training loop, and the preprocessing, scoring and serialisation around it. All inputs are arrays."""
