"""Where results came from: each job leaves a record, and one job follows them back."""
