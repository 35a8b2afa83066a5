# Flare7K++ (Dai et al.): one flare from Flare7K or Flare-R, and no depth.
extends: flare7kpp-star

lights:
  count: 1
  law: "off"
