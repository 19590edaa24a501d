"""Where to compute, and at what precision."""

import torch

from dronedet_core.errors import InputError


def pick_device(name: str | None = None) -> torch.device:
    """CUDA if present, else the CPU. Apple's MPS is used only when named."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if name not in present:
        raise InputError(f"This machine has no device {name!r}; it has {', '.join(present)}.")
    return torch.device(name)


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32, so it does not count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
