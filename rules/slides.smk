"""Slides."""


include: "features.smk"
