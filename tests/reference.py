"""The method in plain float64, from a sample's record and its files. No code is shared."""

import numpy as np
from scipy import ndimage

SIDE = 1440


def on_canvas(image):
    top, left = ((SIDE - side) // 2 for side in image.shape[:2])
    return np.pad(image / 255, ((top, top), (left, left), (0, 0)))


def copies(record, size):
    """Each copy's matrix and offset, from the canvas's centre to the sample."""
    unit = np.sqrt(size[0] * size[1]) / 512
    for k in range(record["light_count"]):
        turn, slant = np.radians([record["light_rotation"][k], record["light_shear"][k]])
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        shear = np.array([[1, -np.tan(slant)], [0, 1]])
        flip = np.diag(np.where(record["light_flip"][k], -1, 1))
        matrix = flip @ rotation @ shear * record["light_scale"][k] * unit
        yield matrix, (np.array(size) - 1) / 2 + record["light_shift"][k]


def grid(size):
    return np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1)


def sampled(image, points, **options):
    where = [points[..., 1], points[..., 0]]
    channels = [ndimage.map_coordinates(c, where, **options) for c in np.moveaxis(image, -1, 0)]
    return np.stack(channels, axis=-1)


def framed(image, record, size):
    affine = np.array(record["source_to_sample"])
    points = (grid(size) - affine[:, 2]) @ np.linalg.inv(affine[:, :2]).T
    return sampled(image, points, order=0, mode="mirror")


def gains(record, size, light, disparity):
    """`disparity` is as large as the photo."""
    nearness = (disparity - disparity.min()) / np.ptp(disparity)
    distance = framed(1 / (nearness + (1 - nearness) / 4)[..., None], record, size)[..., 0]
    level = on_canvas(light).max(axis=2)
    lit = np.argwhere(level > level.max() / 2)[:, ::-1] - (SIDE - 1) / 2
    depths, angles = [], []
    for matrix, offset in copies(record, size):
        points = lit @ matrix.T + offset
        x, y = np.rint(points).clip(0, np.array(size) - 1).astype(int).T
        depths.append(distance[y, x].mean())
        radius = np.linalg.norm(points - (np.array(size) - 1) / 2, axis=1).mean()
        angles.append(np.arctan(2 * radius / size[0] * np.tan(np.radians(record["fov"]) / 2)))
    return (np.mean(depths) / np.array(depths)) ** 2 * np.cos(angles)


def render(record, size, photo, flare, light, ghosts):
    """Without noise, and in levels before rounding."""
    gamma = record["gamma"]
    background = (framed(photo / 255, record, size) ** gamma * record["background_gain"]).clip(0, 1)
    flare = (on_canvas(flare) ** gamma + on_canvas(ghosts) ** gamma).clip(0, 1) ** (1 / gamma)
    sums = np.zeros((2, size[1], size[0], 3))
    for (matrix, offset), gain in zip(copies(record, size), record["light_gain"], strict=True):
        points = (grid(size) - offset) @ np.linalg.inv(matrix).T + (SIDE - 1) / 2
        for total, image in zip(sums, (flare, on_canvas(light)), strict=True):
            total += gain * sampled(image, points, order=1) ** gamma
    blurred = ndimage.gaussian_filter(
        sums[0], record["blur_sigma"], mode="mirror", radius=10, axes=(0, 1)
    )
    flare, light = blurred.clip(0, 1), sums[1].clip(0, 1)

    def over(layer):
        if "steepness" not in record:
            return background + layer

        def s(y):
            return 1 / (1 + np.exp(-record["steepness"] * (y - 0.5)))

        weight = (s(layer.mean(axis=2, keepdims=True)) - s(0)) / (s(1) - s(0))
        return (1 - weight) * background + weight * layer

    return [255 * x.clip(0, 1) ** (1 / gamma) for x in (over(flare), over(light), flare - light)]
