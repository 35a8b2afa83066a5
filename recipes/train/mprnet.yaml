# MPRNet with the settings of Flare7K++.
extends: uformer

network:
  name: mprnet
