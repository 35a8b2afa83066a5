"""The size of a shrunken image."""


def within_short_side(height: int, width: int, most: int) -> tuple[int, int]:
    """The same proportions, with a short side of at most `most`. It never enlarges."""
    short = min(height, width)
    if short <= most:
        return height, width
    return (height * most + short // 2) // short, (width * most + short // 2) // short
