# A wider lite with a longer run, for about two hours on one CPU core.
extends: lite

network:
  width: 24
  map_size: 320

steps: 36000
size: 160
short_side: 192
ema: 0.999

data:
  size: 192
