# Night haze after UNREAL-NH: fog, lamps, glow, bloom, flare, motion and noise, from photos and depth.
task: haze
size: 480
splits: {train: 8064, val: 1008, test: 1008}
holdout: 0.1
gamma: 2.2

backgrounds:
  # path: my-photos
  fit: resize
  flip_y: 0

depth:
  model: Intel/dpt-large

haze:
  target: clear   # or night: the same lamps, with no haze
  fog: [0.02, 0.07]
  near: [2, 4]
  anisotropy: [0.5, 0.8]
  lamps: {count: [2, 6], tries: 4, alike: 0.8, warmth: [0, 1]}
  airlight: [0, 0.2]
  level: [0.15, 0.35]
  black: [0.5, 1]
  motion: 0.15

flares:
  generate: 60
  reflective: 0.3
  scale: [0.4, 1]

lights:
  count: [1, 3]
  fov: [50, 80]
  intensity: [0.1, 0.6]
  aligned: 1
  mirror: [0, 0.01]

camera:
  headroom: [1.5, 4]
  noise: [0, 2]
