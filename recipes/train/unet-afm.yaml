# U-Net with the Adaptive Focus Module.
extends: unet

network:
  afm: learned
