# NightHazeFormer at the paper's size, in three stages. It needs --real.
network:
  name: nighthazeformer

# The paper gives no lengths: these make 100,000, 1,000 and 10,000 steps.
steps: 111000
stages: [100, 1, 10]
batch_size: 16
size: 256
turn: true
ema: 0

optimizer:
  rate: 2e-4
  betas: [0.9, 0.999]
  cycle: 2000
  cycle_peak: 1.2

loss:
  l1: 0
  psnr: 1
  perceptual: 0.2
  perceptual_form: squared
  reconstruction: 0
  vgg: timm/vgg19.tv_in1k

unsupervised:
  rate: 5e-5
  dark_channel: 1e-4
  bright_channel: 1e-4
  spatial: 5
  exposure: 1e-3
  colour: 0.2

fine_tuning:
  rate: 5e-5
  real_share: 0.25
