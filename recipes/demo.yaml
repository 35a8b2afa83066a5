# The papers' method with no files of yours: night streets, generated flares, estimated depth.
extends: flare7k-star

splits: {train: 32, val: 4}

backgrounds:
  builtin: night
  fit: resize
  flip_y: 0

flares:
  generate: 24
  shift: 220

storage:
  shard_size: 16
