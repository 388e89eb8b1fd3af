"""`index.html`: one self-contained page of everything that a run made."""
