"""Variants beside the models that they vary."""
