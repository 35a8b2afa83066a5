"""What torch finds on this machine."""

import torch


def gpu():
    return {"name": torch.cuda.is_available() and torch.cuda.get_device_name()}
