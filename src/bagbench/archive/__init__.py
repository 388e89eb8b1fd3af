"""A run's predictions, scores and provenance in one small file: export, redraw and verify."""
