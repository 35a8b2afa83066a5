# The simple night haze of NHR (Zhang et al.): one colour, light that fades, no glow or noise.
task: haze
size: 480
splits: {train: 8064, val: 1008, test: 1008}
holdout: 0.1

backgrounds:
  # path: my-photos
  fit: resize
  flip_y: 0

depth:
  model: Intel/dpt-large

haze:
  model: nhr
  target: clear   # or night: the low-light picture
  nhr_falloff: [0.5, 0.9]
  nhr_transmission: 0.4
