"""Converts a Llama-architecture checkpoint to GGUF, without PyTorch.

usage: convert.py WEIGHTS_DIR OUTPUT
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (registers the checkpoint's bfloat16 type with NumPy)
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file


def interleave_halves(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Interleaves the two halves of each head's rows.

    Rotary embeddings pair adjacent rows in llama.cpp, but rows i and i + head_size / 2 in the
    checkpoint.
    """
    row_offsets = np.arange(head_size).reshape(2, -1).T.ravel()
    head_offsets = np.arange(0, len(weights), head_size)
    return weights[np.add.outer(head_offsets, row_offsets).ravel()]


def add_vocabulary(writer: gguf.GGUFWriter, weights_directory: Path) -> None:
    tokenizer = json.loads((weights_directory / "tokenizer.json").read_text())
    token_by_id = {token_id: token for token, token_id in tokenizer["model"]["vocab"].items()}
    tokens = [token_by_id[token_id] for token_id in range(len(token_by_id))]
    special_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if token in special_tokens else gguf.TokenType.NORMAL
            for token in tokens
        ]
    )
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(weights_directory, load_merges=True).add_to_gguf(writer)


def convert_checkpoint(weights_directory: Path, output_path: Path) -> None:
    config = json.loads((weights_directory / "config.json").read_text())
    writer = gguf.GGUFWriter(output_path, "llama")
    for key, add_field in {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
    }.items():
        add_field(config[key])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer, weights_directory)

    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(weights_directory / "model.safetensors").items():
        weights = tensor.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_halves(weights, head_size)
        gguf_name = gguf_names[name.removesuffix(".weight")] + ".weight"
        writer.add_tensor(gguf_name, weights.astype(np.float16) if weights.ndim > 1 else weights)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert_checkpoint(Path(sys.argv[1]), Path(sys.argv[2]))
