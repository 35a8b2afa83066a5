"""Scores images that have no ground truth."""
