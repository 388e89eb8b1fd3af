"""Tables, as CSV, Markdown and LaTeX. They never import torch."""
