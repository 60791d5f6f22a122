"""A causal language model as a `Policy`. An observation is a prompt or a chat, and an action is a reply."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import GradientCheckpointingLayer

from proctor.core.episode import Turn
from proctor.core.errors import InputError
from proctor.core.nets.distributions import Categorical
from proctor.core.parallel import distributed
from proctor.core.parallel.sharding import gather_full, is_sharded, shard_like
from proctor.core.policy import Policy
from proctor.core.text import LanguageModel
from proctor.lm.chat_tokenizer import ChatTokenizer
from proctor.lm.loading import load_model
from proctor.lm.logits_backends import LogitsBackend, PaddedBackend, PrefixTreeBackend, supports_prefix_tree
from proctor.lm.prefix_tree import Tokens
from proctor.runs.atomic import drafting
from proctor.runs.ui.terminal import note


class LanguagePolicy(Policy):
    """A causal language model as a policy. Only the trained weights are its parameters, and so its
    checkpoint.
    """

    micro_batch = 8
    model: Any

    def __init__(self, settings: LanguageModel) -> None:
        super().__init__()
        model, self.tokenizer = load_model(settings)
        vars(self)["model"] = model
        self.settings = settings
        self.max_tokens = settings.max_new_tokens
        self.rounds_coarsely = settings.dtype == "bfloat16"
        self._find_trained()
        core = model.get_base_model() if settings.lora else model
        self.chat_tokenizer = ChatTokenizer(self.tokenizer, core, settings)
        self._plain = PaddedBackend(core)
        self._tree = PrefixTreeBackend(core) if supports_prefix_tree(core) else None
        if self._tree is None:
            note(f"{settings.name} cannot share prefixes, so it runs on slower, padded batches")
        self._window = getattr(core.config.get_text_config(), "sliding_window", None)

    @torch.no_grad()
    def act(
        self, observations: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> list[Turn]:
        prompts = self._prompts(observations)
        tokens: list[list[int]] = [[] for _ in prompts]
        log_probs: list[list[float]] = [[] for _ in prompts]

        def choose(live: Sequence[int], logits: Tensor) -> list[int | None]:
            logits, words = logits.float() / self.temperature, Categorical(logits.shape[1])
            noise = rngs and torch.tensor(
                [[rngs[index].uniform(1e-7, 1)] for index in live], device=logits.device
            )
            picked = words.sample(logits, None if rngs is None else noise).long().clamp(max=words.size - 1)  # type: ignore[arg-type]
            scores = words.log_prob(logits, picked)
            if not scores.isfinite().all():
                raise InputError("the model's output is not finite; lower the learning rate")
            for index, token, score in zip(
                live, picked.ravel().tolist(), scores.ravel().tolist(), strict=True
            ):
                tokens[index].append(token)
                log_probs[index].append(score)
            return [None if self._ended(tokens[index]) else tokens[index][-1] for index in live]

        with self._computing():
            self._backend(max(map(len, prompts)) + self.max_tokens).decode(prompts, self.max_tokens, choose)
        stops = self.chat_tokenizer.stops
        return [
            Turn(
                seen,
                self.chat_tokenizer.reply(own),
                np.array(own),
                np.array(scores, np.float32),
                own[-1] not in stops,
            )
            for seen, own, scores in zip(observations, tokens, log_probs, strict=True)
        ]

    def log_probs(self, turns: Sequence[Turn]) -> tuple[Tensor, Tensor]:
        """Score the sampled ids where a turn has them, since the same text may be tokenised in another
        way."""
        replies = [
            self.chat_tokenizer.demonstrated(turn.observation, turn.action)
            if turn.tokens is None
            else turn.tokens.tolist()
            for turn in turns
        ]
        prompts = self._prompts([turn.observation for turn in turns])
        counts = list(map(len, replies))
        sequences = [(*prompt, *reply[:-1]) for prompt, reply in zip(prompts, replies, strict=True)]
        found: dict[int, Tensor] = {}
        with self._computing():
            for logits, places in self._backend(max(map(len, sequences))).logits(sequences, counts):
                logits = logits.to(torch.promote_types(logits.dtype, torch.float32)) / self.temperature
                rows = [row for own in places.values() for row in own]
                said = [token for index in places for token in replies[index]]
                scores = logits.log_softmax(dim=1)[rows, said]
                found.update(
                    zip(places, torch.split(scores, [counts[index] for index in places]), strict=True)
                )
        log_probs = pad_sequence([found[index] for index in range(len(turns))], batch_first=True)
        return log_probs, (torch.arange(max(counts)) < torch.tensor(counts).unsqueeze(1)).to(log_probs.device)

    def export(self, folder: Path) -> None:
        """Write an adapter for peft, or a whole model for transformers, with the tokenizer."""
        sharded = any(map(is_sharded, self.parameters()))
        self._write(folder, gather_full(dict(self.model.state_dict())) if sharded else None)

    def shard(self, device: torch.device) -> None:
        """Split the model among the ranks. An adapter is small, so every rank keeps all of it."""
        from proctor.lm import sharding

        core = self._plain.model
        sharding.shard(core, list(self.parameters()) if self.settings.lora else [], device)
        distributed.WORLD.lockstep = sharding.Passes(core, self._computing)
        self._find_trained()
        self.register_state_dict_post_hook(_gather)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_split)  # type: ignore[no-untyped-call]

    def _find_trained(self) -> None:
        named = self.model.named_parameters()
        self.trained = nn.ParameterDict(
            {name.replace(".", "/"): each for name, each in named if each.requires_grad}
        )

    @distributed.on_rank_zero
    def _write(self, folder: Path, weights: dict[str, Tensor] | None) -> None:
        with drafting(folder) as draft:
            self.model.save_pretrained(draft, state_dict=weights)
            self.tokenizer.save_pretrained(draft)
            shutil.rmtree(folder, ignore_errors=True)
            draft.replace(folder)

    def to(self, *arguments: Any, **keywords: Any) -> Self:
        """Move or cast the whole model, with its frozen weights."""
        self.model.to(*arguments, **keywords)
        return self

    def _prompts(self, observations: Sequence[Any]) -> list[Tokens]:
        distinct = {repr(observation): observation for observation in observations}
        prompts = {key: self.chat_tokenizer.prompt(observation) for key, observation in distinct.items()}
        return [prompts[repr(observation)] for observation in observations]

    def _ended(self, tokens: Sequence[int]) -> bool:
        return tokens[-1] in self.chat_tokenizer.stops or len(tokens) == self.max_tokens

    def _backend(self, longest: int) -> LogitsBackend:
        """Choose the backend. A prefix tree's mask replaces the model's own, so it cannot serve past a
        sliding window.
        """
        return self._tree if self._tree and longest <= (self._window or longest) else self._plain

    @contextmanager
    def _computing(self) -> Iterator[None]:
        """Set the precision, and put checkpointed layers alone in training mode, so that dropout stays
        off."""
        saving = self.settings.gradient_checkpointing and torch.is_grad_enabled()
        layers = (
            [each for each in self.model.modules() if isinstance(each, GradientCheckpointingLayer)]
            if saving
            else []
        )
        for layer in layers:
            layer.training = True
        try:
            with torch.autocast(self.model.device.type, torch.bfloat16, self.settings.dtype == "bfloat16"):
                yield
        finally:
            for layer in layers:
                layer.training = False


def _gather(policy: LanguagePolicy, state: dict[str, Any], prefix: str, *details: Any) -> None:
    """Gather sharded weights, so that a checkpoint holds whole tensors and loads with any number of ranks."""
    state.update(gather_full({name: each for name, each in state.items() if name.startswith(prefix)}))


def _split(policy: LanguagePolicy, state: dict[str, Any], prefix: str, *details: Any) -> None:
    for name, parameter in policy.named_parameters(prefix.removesuffix(".")):
        if name in state:
            state[name] = shard_like(state[name], parameter)
