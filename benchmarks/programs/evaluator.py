"""Flare7K's evaluator without LPIPS. It prints its own scores."""

from types import SimpleNamespace

from benchmarks.programs.peers import load, stand_in


def flare7k(checkout, pred, gt, mask):
    # Only LPIPS needs torch, so the evaluator is spared its import too.
    stand_in("lpips", LPIPS=lambda net: SimpleNamespace(cuda=lambda: None))
    stand_in("torchvision.transforms", ToTensor=None)
    module = load(checkout, "evaluate.py")
    module.compare_lpips = lambda *_: 0
    ssim = module.compare_ssim  # scikit-image has since renamed this argument
    module.compare_ssim = lambda x, y, multichannel: ssim(x, y, channel_axis=2)
    module.calculate_metrics({"input": pred, "gt": gt, "mask": mask})
