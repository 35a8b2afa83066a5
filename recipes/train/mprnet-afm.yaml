# MPRNet with the Adaptive Focus Module.
extends: mprnet

network:
  afm: learned
