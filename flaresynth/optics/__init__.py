"""Pure array maths. Images are RGB, height × width × 3; points are (x, y) in pixels."""
