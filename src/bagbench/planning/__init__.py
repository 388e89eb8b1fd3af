"""What the Snakefile needs to build the DAG. Nothing here imports torch."""
