"""Low-rank adapters (Hu et al. 2022), through peft."""

import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fairfront_train.errors import InputError


def adapt(model: nn.Module, rank: int) -> None:
    """The model's own weights become buffers that are never stored, so its state is the adapters alone."""
    try:
        from peft import LoraConfig, inject_adapter_in_model
    except ImportError:
        raise InputError("`fine_tune: lora` needs one more package: `pip install peft`.") from None

    # peft warns as it mends its own setting for GPT-2's transposed layers.
    with torch.device("cpu"), warnings.catch_warnings(action="ignore", category=UserWarning):
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), model)
    for module in model.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(module, name)
                module.register_buffer(name, parameter.data, persistent=False)


def load_base(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """From the state of the model without adapters. On a CPU all trials then share its memory."""
    for path, buffer in list(model.named_buffers(remove_duplicate=False)):
        if (own := weights.get(path.replace(".base_layer.", "."))) is not None:
            owner, _, name = path.rpartition(".")
            setattr(model.get_submodule(owner), name, own.to(buffer.device))
