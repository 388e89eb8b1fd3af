"""The settings, as pydantic models whose defaults are the published protocols."""
