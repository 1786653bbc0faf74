"""Options, search spaces, suites and presets."""
