# Night scenes from any photos, with generated flares: no third-party asset or model.
splits: {train: 24000}

backgrounds:
  # path: my-photos
  fit: resize
  noise: 0      # the camera adds it
  gain: 1       # the grade sets the exposure

grade:
  chance: 0.9
  level: [0.13, 0.7]
  contrast: [0.5, 1.5]
  uneven: [0, 0.5]
  tint: [0, 1]

flares:
  generate: 1000
  reflective: 0.15
  scale: [0.6, 1.25]
  shear: [-8, 8]
  shift: 230
  blur: [0, 1]
  veil: [0, 0.06]
  clean: 0.07

depth:
  model: null   # distances are drawn; Intel/dpt-large takes them from the photo

lights:
  count: [1, 5]
  intensity: [0.3, 1.7]
  peak: 20
  aligned: 0.9
  bare: 0.3
  on_lamps: 0.7
  mirror: [0, 0.01]

camera:
  headroom: [1.5, 6]
  noise: [0, 4]
