"""Where the networks run."""

import torch

from otgm.errors import OtgmError


def choose_device(wanted: str) -> torch.device:
    """`cpu`, `cuda`, or `auto`: CUDA if there is one."""
    torch.set_flush_denormal(True)  # Adam's moments of rarely used kernels underflow, which is slow on a CPU
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise OtgmError("The config asks for `device: cuda`, and PyTorch finds no GPU. Set `device: cpu`.")
    return torch.device("cpu")
