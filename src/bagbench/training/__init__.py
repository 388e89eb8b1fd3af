"""One training protocol per paper, and the history, selection and weights that they share."""
