# Uformer with the Adaptive Focus Module.
extends: uformer

network:
  afm: learned
