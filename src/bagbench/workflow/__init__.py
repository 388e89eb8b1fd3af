"""What the Snakefile and the profiles import."""
