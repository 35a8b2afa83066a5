"""Rows of the Markdown table."""

COLUMNS = ("What", "Time", "Peer", "Peer's time", "Ratio", "Target", "MB", "Peer's MB", "Notes")


def _line(*cells):
    return f"| {' | '.join(cells)} |"


HEADER = f"{_line(*COLUMNS)}\n{'|---' * len(COLUMNS)}|"


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{1000 * seconds:.1f} ms"


def row(what, ours=None, peer="", theirs=None, target="", note=""):
    """The ratio is how many times faster `ours` ran than `theirs`."""
    times = [duration(run.seconds) if run else "" for run in (ours, theirs)]
    memory = [f"{run.megabytes:,.0f}" if run else "" for run in (ours, theirs)]
    ratio = f"{theirs.seconds / ours.seconds:.2f}" if ours and theirs else ""
    return _line(what, times[0], peer, times[1], ratio, str(target), *memory, note)
