# Night scenes from any photos, with generated flares: no third-party asset or model.
splits: {train: 24000}

# A phone's tone curve deepens the shadows, so flare adds as it would at a gamma of about 1.4.
gamma: [1.25, 2.0]

backgrounds:
  # path: my-photos
  generate: 0   # --scenes sets it
  fit: resize
  flip_y: 0
  noise: 0      # the camera adds it
  gain: 1       # the grade sets the exposure

grade:
  chance: 0.92
  level: [0.04, 0.55]
  contrast: [0.7, 2.4]
  uneven: [0, 0.9]
  tint: [0, 0.8]
  max_gain: 4
  lamplight: [0, 2]
  glow: [0, 0.9]
  rooms: 0.2
  overexposed: 0.12
  scenes: 0.8

flares:
  generate: 1000
  reflective: 0.04
  tint_ghosts: true
  scale: [0.7, 1.5]
  shear: [-8, 8]
  shift: 225
  blur: [0, 1]
  veil: [0, 0.012]
  clean: 0.08

depth:
  model: null   # distances are drawn; Intel/dpt-large takes them from the photo
  far_ratio: 3

lights:
  count: [1, 4]
  metered: true
  intensity: [1.2, 3.2]
  peak: 20
  aligned: 0.95
  bare: 0.3
  mixed: 0.4
  blue: 0.12
  on_lamps: 0.7

camera:
  headroom: [1.2, 3]
  noise: [0, 4]

storage:
  own_glow: true   # for the report
