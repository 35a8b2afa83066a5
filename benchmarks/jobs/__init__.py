"""Each job takes a `Bench`, runs its commands, and yields the rows of the table."""
