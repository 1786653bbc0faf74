"""Scores, statistics, rankings and the audit's verdict, derived from the store."""
