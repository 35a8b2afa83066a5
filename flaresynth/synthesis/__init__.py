"""Draw a record of every random choice, then render it."""
