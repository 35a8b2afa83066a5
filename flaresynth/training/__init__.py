"""Networks, their training, restoring photos with them, and scoring the results."""
