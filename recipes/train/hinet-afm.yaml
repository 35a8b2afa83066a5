# HINet with the Adaptive Focus Module.
extends: hinet

network:
  afm: learned
