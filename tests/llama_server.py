"""A real llama.cpp server on loopback, with a SmolLM2 model that is converted to GGUF on first use."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests import servers

_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{each}_proj": f"attn_{each}" for each in "qkv"},
    **{f"mlp.{each}_proj": f"ffn_{each}" for each in ("gate", "up", "down")},
}


def program():
    return shutil.which("llama-server")


def converted(model):
    """The model as an 8-bit GGUF file, in the cache."""
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proctor-tests")
    path /= f"{model.rpartition('/')[2]}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _convert(model, partial := path.with_suffix(f".{os.getpid()}"))
        partial.replace(path)
    return path


def _convert(model, path):
    import gguf
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    folder = Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in vocabulary]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        for theirs, ours in _NAMES.items():
            name = name.replace(theirs, ours)
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head's dimensions, and not its two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).transpose(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(model=servers.MODEL, most_tokens=200, options=()):
    """The address of the server, which decodes greedily on one thread."""
    import time

    import httpx

    port = servers.free_port()
    arguments = [program(), "-m", converted(model), "--host", "127.0.0.1", "--port", port, "--threads", 1]
    arguments += [
        "--ctx-size",
        8192,
        "--parallel",
        1,
        "--temp",
        0,
        "--n-predict",
        most_tokens,
        "--flash-attn",
        "off",
        *options,
    ]
    with servers.program(arguments, port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        while httpx.get(f"http://127.0.0.1:{port}/health").status_code == 503:
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
