"""Load one file of a peer's checkout, without the rest of its package."""

import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace


def stand_in(module, **names):
    sys.modules[module] = SimpleNamespace(**names)


def load(checkout, file):
    registry = SimpleNamespace(register=lambda: lambda registered: registered)
    stand_in("basicsr.utils.registry", DATASET_REGISTRY=registry, ARCH_REGISTRY=registry)
    path, module = Path(checkout, file), ModuleType("peer")
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
