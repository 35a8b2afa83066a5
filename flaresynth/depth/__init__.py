"""The depth model, depth files, and distances from either."""
