"""Garbage collection is only postponed, also in a process that is forked meanwhile."""

import subprocess
import sys

import pytest

PROGRAM = """
import gc, os
from flaresynth.start_up import postpone_garbage_collection

postpone_garbage_collection()
is_parent = os.fork()
if is_parent:
    os.wait()
print(gc.isenabled(), flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork.")
def test_a_worker_that_is_forked_during_the_start_collects_garbage():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    in_worker, _ = done.stdout.split()
    assert in_worker == "True"
