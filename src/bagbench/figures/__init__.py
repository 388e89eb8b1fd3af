"""Figures. They read tables only, and never import torch."""
