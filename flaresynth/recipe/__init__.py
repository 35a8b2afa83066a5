"""Typed recipes, and loading them from YAML with `extends` and overrides."""
