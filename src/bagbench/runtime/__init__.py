"""What happens around a job: its settings and record, and a run's provenance and archive."""
