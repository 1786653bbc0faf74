"""The workspace: records, predictions, migrations and remote storage. No other package knows its paths."""
