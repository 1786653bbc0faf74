"""The command line. Each command parses its options, calls `gaitbench.api`, and prints the result."""
