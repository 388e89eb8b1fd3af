"""Answers to the questions that rules ask of a config. It imports neither Snakemake nor torch."""
