"""Print the Flare7K++ loader's seconds a sample. Arguments: checkout, photos, library, count."""

import runpy
import sys
import time
from types import SimpleNamespace

import torch

checkout, photos, library, count = sys.argv[1:]
torch.set_num_threads(1)
registry = SimpleNamespace(register=lambda: lambda loader: loader)
sys.modules["basicsr.utils.registry"] = SimpleNamespace(DATASET_REGISTRY=registry)
loader = runpy.run_path(f"{checkout}/basicsr/data/flare7kpp_dataset.py")["Flare7kpp_Pair_Loader"](
    {
        "image_path": photos,
        "scattering_dict": {"all": f"{library}/Flare7K/Scattering_Flare/Compound_Flare"},
        "light_dict": {"all": f"{library}/Flare7K/Scattering_Flare/Light_Source"},
        "reflective_dict": {"all": f"{library}/Flare7K/Reflective_Flare"},
        "transform_base": {"img_size": 512},
        "transform_flare": {"scale_min": 0.8, "scale_max": 1.5, "translate": 300, "shear": 20},
        "mask_type": None,
    }
)
for index in range(3):  # its start is not counted
    loader[index]
began = time.perf_counter()
for index in range(int(count)):
    loader[index]
print((time.perf_counter() - began) / int(count))
