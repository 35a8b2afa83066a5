# A small dehazer that trains on a CPU, with nothing to download and no real photos.
network:
  name: lite_haze
  map_scales: 2

steps: 9000
batch_size: 8
size: 96
short_side: 96   # the crop is the whole sample, since haze is judged from the whole frame
turn: true
ema: 0.995

optimizer:
  kind: muon
  rate: 3e-3
  warmup: 100
  cooldown: 0.7
  clip: 1

loss:
  l1: 0
  rmse: 1
  slopes: 1
  perceptual: 0
  reconstruction: 0

machine:
  log_every: 50
  validate_every: 2000
  save_seconds: 60

# A recipe is rendered small, from whole photos.
data:
  size: 160
  backgrounds: {fit: resize}
