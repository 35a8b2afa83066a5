# Fog at night, whose target is the same night without the fog. With --scenes it needs no model.
task: haze
splits: {train: 24000}

# A camera's tone curve deepens the shadows, so fog adds as it would at a gamma of about 1.3.
gamma: [1.1, 1.6]

backgrounds:
  # path: my-photos
  fit: resize
  flip_y: 0
  generate: 0   # --scenes sets it
  homes: 0.5

depth:
  model: Intel/dpt-large   # for photos; generated scenes have their own depth

# This darkens daytime photos. Night photos and generated scenes keep their own light.
grade:
  chance: 1
  level: [0.15, 0.45]
  contrast: [0.9, 1.6]
  uneven: [0.3, 1]

haze:
  model: lit
  far: [15, 100]
  patchy: 0.5
  lit:
    outdoor_gain: [1, 2.4]
    # These vary the light of scenes and daytime photos. A night photo stays as it is.
    exposure: [0.7, 1.7]
    contrast: [0.8, 1.6]
    shading: [0, 0.6]
    cast: [0, 1.4]
    editing: [0.2, 1]

camera:
  headroom: [1, 2]
  noise: [0, 3]
