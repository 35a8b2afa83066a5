# A small dataset that needs no files: scikit-image's photos, generated flares, real depth.
extends: flare7k-star

splits: {train: 32, val: 4}

backgrounds:
  builtin: true
  fit: resize
  flip_y: 0
  gain: [0.15, 0.6]

flares:
  generate: 24
  shift: 220

storage:
  shard_size: 16
