import json
import string

import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.15}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 4096}
ARCHITECTURES = {
    "llama": SIZES | HEADS,
    "qwen3": SIZES | HEADS | {"head_dim": 8},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.15},
    "mistral": SIZES | HEADS | {"sliding_window": 6},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.15},
    "mamba": SIZES | {"state_size": 4},
}
TEMPLATE = (
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<end>{% endfor %}"
    "{{ 'a:' if add_generation_prompt }}"
)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Makes the folder of a random model that reads one character at a time."""

    def make(architecture="llama", letters=string.printable):
        folder = tmp_path_factory.mktemp(architecture)
        vocabulary = {token: index for index, token in enumerate(["<end>", "<unk>", *letters])}
        core = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
        core.pre_tokenizer, core.decoder = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated"), decoders.Fuse()
        special = {"eos_token": "<end>", "pad_token": "<end>", "unk_token": "<unk>"}
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=core, chat_template=TEMPLATE, **special
        ).save_pretrained(folder)
        ids = {"vocab_size": len(vocabulary), "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
        config = transformers.AutoConfig.for_model(architecture, **ARCHITECTURES[architecture], **ids)
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def chatty(tmp_path_factory):
    """The folder of a random model with SmolLM2's tokenizer, whose template knows no tools."""
    folder = tmp_path_factory.mktemp("chatty")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    ids = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, **HEADS, **ids)).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def digits(tmp_path):
    """Prompts whose answer is their last digit."""
    rows = [
        {"prompt": str(number), "answer": str(number)[-1]} for number in range(1000, 4000) if number % 10 < 4
    ]
    path = tmp_path / "digits.jsonl"
    path.write_text("".join(json.dumps(row | {"completion": row["answer"]}) + "\n" for row in rows))
    return path
