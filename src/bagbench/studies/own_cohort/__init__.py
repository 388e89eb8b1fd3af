"""What any cohort gets: a report, checks of its slides, heatmaps and predictions."""
