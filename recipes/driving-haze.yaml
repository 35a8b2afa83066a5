# Fog on whole driving frames, which keep their own light.
extends: driving
task: haze

haze:
  fog: [0.01, 0.06]
  airlight: [0.5, 1]
  lamps: {count: 0}   # or [2, 6], to turn day into a lamp-lit night
  motion: 0
