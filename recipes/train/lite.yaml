# A small network that trains in minutes on a CPU, with nothing to download.
network:
  name: lite

steps: 3000
batch_size: 8
size: 128
fit: resize
ema: 0.99

optimizer:
  kind: muon
  rate: 3e-3
  warmup: 100
  cooldown: 0.7
  clip: 1

loss:
  l1: 0
  rmse: 1
  perceptual: 0
  reconstruction: 0

machine:
  log_every: 50
  validate_every: 1000
  save_seconds: 60

# A recipe is rendered at the network's own size, from whole photos.
data:
  size: 128
  backgrounds: {fit: resize}
