"""Scores and error analysis: data in, data out."""
