"""What the jobs run in processes of their own. Each function returns a dict of its findings."""
