"""Converts a Whisper model from the layout of Transformers to that of CTranslate2.

CTranslate2's own converter needs PyTorch, which is larger than the models.
"""

import json
import shutil
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import safe_open
from tokenizers import Tokenizer

from transcoder.speech.cache import WEIGHTS

_TIMESTAMP_SECONDS = 0.02


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    generation = json.loads((source / "generation_config.json").read_bytes())
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    with safe_open(source / WEIGHTS, framework="numpy") as weights:
        _fill(spec, weights)

    ids = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)
    timestamps = range(config["vocab_size"] - len(tokens))  # Older tokenizers lack them.
    spec.register_vocabulary([*tokens, *(f"<|{n * _TIMESTAMP_SECONDS:.2f}|>" for n in timestamps)])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    # The attention heads that word times are read from. A fine-tuned model may not name any.
    later_heads = [*product(range(layers // 2, layers), range(heads))]
    spec.config.alignment_heads = generation.get("alignment_heads", later_heads)

    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(source / name, target / name)


def _fill(spec: Any, weights: Any) -> None:
    def tensor(name: str) -> Any:
        return weights.get_tensor(f"model.{name}").astype(np.float32, copy=False)

    def linear(target: Any, *names: str) -> None:
        """Several projections are fused into one matrix. The keys' projection has no bias."""
        matrices = [tensor(f"{name}.weight") for name in names]
        biases = [
            np.zeros(len(matrix), np.float32) if name.endswith("k_proj") else tensor(f"{name}.bias")
            for name, matrix in zip(names, matrices, strict=True)
        ]
        target.weight, target.bias = np.concatenate(matrices), np.concatenate(biases)

    def norm(target: Any, name: str) -> None:
        target.gamma, target.beta = tensor(f"{name}.weight"), tensor(f"{name}.bias")

    def attention(target: Any, name: str, *groups: tuple[str, ...]) -> None:
        for each, group in zip(target.linear, (*groups, ("out",)), strict=True):
            linear(each, *(f"{name}.{part}_proj" for part in group))
        norm(target.layer_norm, f"{name}_layer_norm")

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = tensor(f"{side}.embed_positions.weight")
        norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            prefix = f"{side}.layers.{number}"
            attention(layer.self_attention, f"{prefix}.self_attn", ("q", "k", "v"))
            if side == "decoder":
                attention(layer.attention, f"{prefix}.encoder_attn", ("q",), ("k", "v"))
            linear(layer.ffn.linear_0, f"{prefix}.fc1")
            linear(layer.ffn.linear_1, f"{prefix}.fc2")
            norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    embeddings = tensor("decoder.embed_tokens.weight")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings
