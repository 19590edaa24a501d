"""Checkpoints, and the Detector that runs them."""
