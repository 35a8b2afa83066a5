# Uformer with the settings of Flare7K++.
network:
  name: uformer

steps: 600000
batch_size: 4
size: 512
ema: 0.9

optimizer:
  rate: 1e-4
  betas: [0.9, 0.99]
  halve_at: [200000]

loss:
  l1: 0.5
  perceptual: 0.5
  reconstruction: 1
  vgg: timm/vgg19.tv_in1k
