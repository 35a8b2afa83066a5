# A narrow NightHazeFormer that trains on a CPU, with nothing to download. It needs --real.
extends: nighthazeformer

network:
  width: 8
  latent_blocks: 2

steps: 3000
stages: [100, 0.5, 10]
batch_size: 4
size: 128
short_side: 160
flip: false
turn: false
ema: 0.99

optimizer:
  kind: muon
  rate: 3e-3
  betas: [0.9, 0.99]
  warmup: 50
  cooldown: 0.6
  cycle: 0
  clip: 1

loss:
  perceptual: 0

machine:
  log_every: 50
  validate_every: 1000
  save_seconds: 60

# A recipe is rendered small, from whole photos, and only its first validation samples are used.
data:
  size: 160
  backgrounds: {fit: resize}
  splits: {val: 100}
