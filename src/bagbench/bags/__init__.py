"""Bags on disk (`store`, without torch) and as a model's input (`batch`)."""
