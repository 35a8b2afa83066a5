# A small network that trains on a CPU, with nothing to download.
network:
  name: lite
  # A photo is restored at 288, 192 and 128 px. This resolves thin streaks at no cost to the run.
  map_size: 288
  map_scales: 3
  ridges: true
  keep_lamps: true

steps: 9000
batch_size: 8
size: 128
short_side: 160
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
  slopes: 3
  highlights: 2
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
