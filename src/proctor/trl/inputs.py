"""The data sets and the rewards that a TRL script passes, in the forms that the `prompts` task takes."""

import json
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from proctor.core.errors import InputError
from proctor.core.splits import digest
from proctor.lm.prompts.calling import as_list
from proctor.lm.prompts.reward_model import RewardModel
from proctor.lm.prompts.rows import RowsInMemory, read_prompts

FEWEST_FOR_AN_EXAM = 100


def reward_functions(given: Any, tokenizers: Any) -> list[Any]:
    functions = as_list(given)
    tokenizers = [None] * len(functions) if tokenizers is None else as_list(tokenizers)
    if len(tokenizers) != len(functions):
        raise InputError("reward_processing_classes needs one entry for each of reward_funcs")
    return [
        RewardModel(each, tokenizer) if isinstance(each, str) or hasattr(each, "save_pretrained") else each
        for each, tokenizer in zip(functions, tokenizers, strict=True)
    ]


def records(dataset: Any, needed: int = 0) -> list[Any]:
    """Return a data set's rows. Of a stream, that is as many as the steps could need."""
    if isinstance(dataset, str | Path):
        return [row.columns for row in read_prompts(Path(dataset))]
    if not hasattr(dataset, "__len__") and needed < 0:
        raise InputError("a train_dataset that is a stream needs max_steps")
    is_stream = needed > 0 and not hasattr(dataset, "__len__")
    return [
        row.columns for row in read_prompts(RowsInMemory(islice(dataset, needed) if is_stream else dataset))
    ]


def with_held_out(training: list[Any], evaluation: Any, most: int) -> tuple[list[Any], list[Any]]:
    """Return the rows to train on and to examine on. Without an evaluation set, up to a tenth are held
    out."""

    def identity(row: Mapping[str, Any]) -> int:
        return digest(json.dumps(row["prompt"], sort_keys=True))

    prompts = set(map(identity, training))
    if most and evaluation is not None:
        parts = evaluation.values() if isinstance(evaluation, dict) else [evaluation]
        return training, [row for part in parts for row in records(part) if identity(row) not in prompts]
    held_out = set(
        sorted(prompts)[: min(most, len(prompts) // 10)] if len(prompts) >= FEWEST_FOR_AN_EXAM else ()
    )
    return [row for row in training if identity(row) not in held_out], [
        row for row in training if identity(row) in held_out
    ]
