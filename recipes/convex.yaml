# flare7kpp-star with convex compositing (Zhou et al.) in place of adding and clipping.
extends: flare7kpp-star

composite:
  mode: convex
  steepness: [3, 7]
