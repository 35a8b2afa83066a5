# Restormer with the Adaptive Focus Module.
extends: restormer

network:
  afm: learned
