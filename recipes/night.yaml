# Night scenes from any photos, with generated flares: no third-party asset or model.
splits: {train: 24000}

backgrounds:
  # path: my-photos
  fit: resize
  flip_y: 0.2
  noise: 0
  gain: 1

grade:
  chance: 0.9

flares:
  generate: 600
  reflective: 0.15
  scale: [0.8, 1.6]
  shear: [-8, 8]
  shift: 250
  blur: [0.1, 2]
  veil: [0, 0.12]
  clean: 0.12

depth:
  model: null

lights:
  count: [1, 5]
  intensity: [0.2, 1.8]
  peak: 6
  aligned: 0.9
  bare: 0.4
  on_lamps: 0.7
  mirror: [0, 0.01]

camera:
  headroom: [1, 5]
  noise: [0, 4]
