"""Cohorts of CT and MRI scans: their files, the labels of their slices, and their bags."""
