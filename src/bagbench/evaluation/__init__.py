"""Predictions become scores, intervals and verdicts."""
