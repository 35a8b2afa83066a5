# Flare7K* with Flare-R: half of the flares are captured ones.
extends: flare7k-star

flares:
  weights: {flare7k: 1, flare_r: 1}
