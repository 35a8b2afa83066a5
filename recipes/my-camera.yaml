# Your own photos, and flares from your own photos of a lamp in a dark room.
extends: night

backgrounds:
  # path: photos
  fit: resize     # a sample shows the scene, however large the photo
  flip_y: 0

flares:
  # path: lamp-photos
  generate: null
  captured: true
  reflective: 0   # the photos have their own ghosts
  scale: [0.5, 1.2]
  shear: 0
  blur: 0

lights:
  blue: 0         # the flares keep the colours that this camera gave them
