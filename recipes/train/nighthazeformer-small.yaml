# A narrow NightHazeFormer that trains on a CPU, for night targets. It needs --real.
extends: nighthazeformer

network:
  width: 8
  latent_blocks: 2
  map_size: 80   # it predicts maps at this size, and applies them to the full photo

steps: 4320
stages: [100, 1, 7]
batch_size: 8
size: 64
short_side: 80
flip: false
turn: false
ema: 0.99

optimizer:
  kind: muon
  rate: 6e-3
  betas: [0.9, 0.99]
  warmup: 20
  cooldown: 0.6
  cycle: 0
  clip: 1

# The PSNR loss has no floor on samples with no fog, so the network would learn to change nothing.
loss:
  psnr: 0
  rmse: 1
  perceptual: 0

# These three terms pull a night towards bright, grey daylight.
unsupervised:
  bright_channel: 0
  exposure: 0
  colour: 0

fine_tuning:
  rate: 3e-4

machine:
  log_every: 50
  validate_every: 500
  save_seconds: 60

# A recipe is rendered small, from whole photos, and only its first validation samples are used.
data:
  size: 80
  backgrounds: {fit: resize}
  splits: {val: 200}
