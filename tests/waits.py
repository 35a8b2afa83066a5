"""Finds the operations that make the CPU wait for a GPU. It works on a CPU too."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# Their results, or the sizes of their results, depend on a tensor's values.
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class _Recorder(TorchDispatchMode):
    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        waits = bool(_READS_VALUES & set(operation.tags))
        if operation is torch.ops.aten.index.Tensor:  # Only a mask's result has an unknown size.
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        # `torch.tensor(values, device=gpu)` is a copy that blocks.
        if waits or operation is torch.ops.aten.lift_fresh.default:
            self.found.append(str(operation))
        return operation(*args, **(kwargs or {}))


@contextmanager
def recording_waits(device):
    """Yield a list of the waits on this thread. With CUDA, torch itself raises an error at one."""
    found = []
    if device != "cuda":
        with _Recorder(found):
            yield found
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield found
    finally:
        torch.cuda.set_sync_debug_mode("default")
