# HINet with the settings of Flare7K++.
extends: uformer

network:
  name: hinet
