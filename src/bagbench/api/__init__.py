"""The Python interface and the command. `bagbench/__init__.py` exports what is public."""
