"""Finds similar thumbnails among very many, without comparing every one with every other.

Each of several trees halves the thumbnails again and again, along the line between two of them,
and only thumbnails that end in the same small leaf are compared. The time grows as n log n, even
if all thumbnails are alike. Every sum is a whole number below 2^24, which float32 holds exactly,
so the result is the same on every machine.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

_TREES, _LEAF_SIZE = 6, 128
_NEIGHBOURS_OF_SAME_KIND, _NEIGHBOURS_OF_OTHER_KINDS = 2, 4
_ROWS_PER_PRODUCT = 2048
# The thumbnails of copies differ by at most this RMS: some levels, plus a share of their contrast.
_LEVELS, _CONTRAST_SHARE = 1.5, 0.08

Indices = NDArray[np.intp]


class Neighbours(NamedTuple):
    pairs: Indices
    """Sorted pairs (i, j), with i < j."""
    counts: Indices
    """For each picture, the most near pictures of its own kind that one leaf held."""


# The products are small. On a busy machine, BLAS's threads would make them many times slower.
@threadpool_limits.wrap(limits=1, user_api="blas")
def find_neighbours(thumbnails: NDArray[np.uint8], kinds: NDArray[np.uint64]) -> Neighbours:
    """Find the thumbnails that are near enough to be those of copies.

    `thumbnails` has one row of at most 256 values per picture. Each picture adds only a few pairs:
    with its nearest neighbours of the same kind, and with those of other kinds.
    """
    random = np.random.PCG64(0)
    trees = _TREES if len(thumbnails) > _LEAF_SIZE else 1
    found = np.empty((0, 3), np.intp)
    counts = np.zeros(len(thumbnails), np.intp)
    for _ in range(trees):
        links = [found]
        for leaf in _leaves(thumbnails, random):
            distances, near = _distances(thumbnails[leaf])
            same = kinds[leaf, None] == kinds[leaf]
            counts[leaf] = np.maximum(counts[leaf], (near & same).sum(axis=1))
            links.append(_links(leaf, distances, near & same, _NEIGHBOURS_OF_SAME_KIND))
            links.append(_links(leaf, distances, near & ~same, _NEIGHBOURS_OF_OTHER_KINDS))
        found = _nearest(np.concatenate(links), kinds)
    return Neighbours(np.unique(np.sort(found[:, :2], axis=1), axis=0), counts)


def are_near(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    """Tell whether two thumbnails are near enough to be those of copies."""
    return bool(_distances(np.stack([one, other]))[1].any())


def _leaves(thumbnails: NDArray[np.uint8], random: np.random.PCG64) -> Iterator[Indices]:
    pending = [np.arange(len(thumbnails))]
    while pending:
        node = pending.pop()
        if len(node) <= _LEAF_SIZE:
            yield np.sort(node)
            continue
        first, second, shift = (random.random_raw(3) % len(node)).tolist()
        line = thumbnails[node[first]].astype(np.float32) - thumbnails[node[second]]
        # Between two flares the line is mostly 0, which would leave many others in a tie.
        line += (random.random_raw(len(line)) % 2) * 2.0 - 1
        parts = np.array_split(node, 1 + len(node) // _ROWS_PER_PRODUCT)
        positions = np.concatenate([thumbnails[part].astype(np.float32) @ line for part in parts])
        # The cut moves about the middle, or similar trees would separate the same copies.
        cut = (len(node) + shift) // 3
        pending += np.split(node[np.argsort(positions, kind="stable")], [cut])


def _distances(thumbnails: NDArray[np.uint8]) -> tuple[Indices, NDArray[np.bool_]]:
    """Return the squared distance between each two thumbnails, and whether they are near."""
    values, length = thumbnails.astype(np.float32), thumbnails.shape[1]
    products = (values @ values.T).astype(np.intp)
    squares = products.diagonal()
    distances = squares[:, None] + squares - 2 * products
    deviations = np.sqrt(length * squares - values.sum(axis=1).astype(np.intp) ** 2) / length
    near = distances <= length * (_LEVELS + _CONTRAST_SHARE * deviations[:, None]) ** 2
    np.fill_diagonal(near, False)
    return distances, near


def _links(leaf: Indices, distances: Indices, allowed: NDArray[np.bool_], count: int) -> Indices:
    """Return rows of (picture, neighbour, squared distance) for the nearest within one leaf."""
    rows = np.flatnonzero(allowed.any(axis=1))
    ranks = np.where(allowed[rows], distances[rows] * len(leaf) + np.arange(len(leaf)), 1 << 62)
    nearest = np.sort(ranks, axis=1)[:, :count]
    row, column = np.nonzero(nearest < 1 << 62)
    distance, neighbour = np.divmod(nearest[row, column], len(leaf))
    return np.column_stack([leaf[rows[row]], leaf[neighbour], distance])


def _nearest(links: Indices, kinds: NDArray[np.uint64]) -> Indices:
    """Keep each picture's few nearest neighbours, once each."""
    same = kinds[links[:, 0]] == kinds[links[:, 1]]
    lists = 2 * links[:, 0] + same
    order = np.lexsort((links[:, 1], links[:, 2], lists))
    is_new = np.diff(links[order], axis=0, prepend=-1).any(axis=1)
    order = order[is_new]
    ranks = np.arange(len(order)) - np.searchsorted(lists[order], lists[order])
    limits = np.where(same[order], _NEIGHBOURS_OF_SAME_KIND, _NEIGHBOURS_OF_OTHER_KINDS)
    return np.asarray(links[order[ranks < limits]], np.intp)
