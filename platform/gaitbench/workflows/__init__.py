"""Each training command from start to end."""
