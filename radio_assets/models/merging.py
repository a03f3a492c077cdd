"""Load a model for inference, with its adapter folded into the weights where that is sound."""

import importlib.util
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from radio_assets.errors import ModelError
from radio_assets.models.loading import import_bitsandbytes, load_model
from radio_assets.models.memory import free_memory
from radio_assets.models.settings import Checkpoint

_CONFIG = "adapter_config.json"


def load_merged(
    checkpoint: Checkpoint, adapter: Path | None = None, quantized: bool = False
) -> PreTrainedModel:
    """`adapter` may also be a fully fine-tuned model, which then takes the checkpoint's place."""
    if adapter and Path(adapter, "config.json").exists() and not Path(adapter, _CONFIG).exists():
        return load_merged(Checkpoint(str(adapter), precision=checkpoint.precision))
    model: Any = load_model(checkpoint, quantized=quantized)
    # Four-bit weights are expanded for every product anyway, so doing it once is the same model.
    if quantized and 2 * model.num_parameters() * model.dtype.itemsize < free_memory(model.device):
        model, quantized = model.dequantize(), False
    for module in model.modules():
        # This kernel of bitsandbytes rounds differently from the one that training saw.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if adapter is not None:
        adapted = _adapt(model, Path(adapter))
        # peft holds adapters in float32, so each merged weight is rounded once.
        model = adapted.get_base_model() if quantized else adapted.merge_and_unload()
    return model.eval().requires_grad_(False)


def _adapt(model: PreTrainedModel, adapter: Path) -> Any:
    # peft would look for a missing folder on the hub, and unpickle other formats.
    for name in (_CONFIG, "adapter_model.safetensors"):
        if not (adapter / name).is_file():
            raise ModelError(f"{adapter} is not a peft adapter: it has no {name}.")
    if importlib.util.find_spec("bitsandbytes"):
        import_bitsandbytes()
    from peft import PeftModel
    from safetensors import SafetensorError

    try:
        return PeftModel.from_pretrained(model, str(adapter))
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:2])
        raise ModelError(f"Cannot put the adapter {adapter} on this model: {cause}") from error
