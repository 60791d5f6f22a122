"""A causal language model as a `Policy`. An observation is a prompt or a chat, and an action is a reply."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import GradientCheckpointingLayer

from proctor.core.episode import Turn
from proctor.core.parallel import distributed
from proctor.core.parallel.sharding import gather_full, is_sharded, shard_like
from proctor.core.policy import Policy
from proctor.core.text import LanguageModel, Request, as_request
from proctor.lm.chat.constraints import Constraints
from proctor.lm.chat.tokenizer import ChatTokenizer
from proctor.lm.model.linear_layers import PackedWeights, fuse_adapters
from proctor.lm.model.loading import computes_in_bfloat16, load_model, load_tokenizer, without_progress_bars
from proctor.lm.model.logits_backends import LogitsBackend, PaddedBackend, prefix_tree_backend
from proctor.lm.model.prefix_tree import PrefixTree, Tokens
from proctor.lm.sampling import Draft, Sampler
from proctor.ops.tokens import Truncation, token_log_probs
from proctor.runs.atomic import drafting
from proctor.runs.ui.terminal import note

_CPU = torch.device("cpu")
_REPAYS_PACKING = 48
_TOKENS_A_PASS = (512, 2048)
"""The fewest and the most tokens that a CPU differentiates at once. More take memory and gain no speed."""


class LanguagePolicy(Policy):
    """A causal language model as a policy. Only the trained weights are its parameters, and so its
    checkpoint. The `model` and the `tokenizer` are loaded by the settings, unless they are given.
    """

    micro_batch = 8
    model: Any

    def __init__(
        self, settings: LanguageModel, device: torch.device = _CPU, model: Any = None, tokenizer: Any = None
    ) -> None:
        super().__init__()
        self.tokenizer = load_tokenizer(settings) if tokenizer is None else tokenizer
        vars(self)["model"] = model = (load_model(settings, device) if model is None else model).eval()
        self.settings = settings
        self.max_tokens = settings.max_new_tokens
        self._find_trained()
        core: Any = model.get_base_model() if isinstance(model, PeftModel) else model
        if settings.gradient_checkpointing:
            # Transformers renamed it during version 5.
            getattr(core, "activation_checkpointing_enable", core.gradient_checkpointing_enable)()
        fuse_adapters(core)
        self.chat_tokenizer = ChatTokenizer(self.tokenizer, core, settings)
        config = core.config.get_text_config()
        self._constraints = Constraints(self.tokenizer, config.vocab_size, self.chat_tokenizer.stops)
        self._packed = PackedWeights(core)
        self._plain = PaddedBackend(core)
        self._tree = prefix_tree_backend(core)
        if self._tree is None:
            note(f"{settings.name} cannot share prefixes, so it runs on slower, padded batches")
        self._window = getattr(config, "sliding_window", None) or getattr(
            config, "attention_chunk_size", None
        )

    @property
    def rounds_coarsely(self) -> bool:  # type: ignore[override]
        return self._is_bfloat16 or self._packed.is_useful or bool(self.settings.dropout)

    @torch.no_grad()
    def act(
        self, observations: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> list[Turn]:
        requests = list(map(as_request, observations))
        prompts = self._prompts(requests)
        generators: Sequence[np.random.Generator | None] = rngs or [None for _ in prompts]
        drafts = list(map(self._draft, requests, prompts, generators))
        asked = [index for index, draft in enumerate(drafts) if not draft.is_whole]
        truncation = Truncation(*self.truncation)
        sampler = Sampler(
            [drafts[index] for index in asked], self.temperature, truncation, self.chat_tokenizer.is_over
        )
        if asked:
            most = max(drafts[index].room for index in asked)
            backend = self._backend(max(len(prompts[index]) for index in asked) + most)
            with self._computing(), self._packed.in_use(trained_too=most >= _REPAYS_PACKING):
                backend.decode([prompts[index] for index in asked], most, sampler)
        return [
            Turn(
                seen,
                self.chat_tokenizer.reply(request, prompt, draft.tokens),
                np.array(draft.tokens),
                np.array(draft.log_probs, np.float32),
                not draft.is_whole,
            )
            for seen, request, prompt, draft in zip(observations, requests, prompts, drafts, strict=True)
        ]

    def log_probs(self, turns: Sequence[Turn]) -> tuple[Tensor, Tensor]:
        """Score the sampled ids where a turn has them, since the same text may be tokenised in another
        way."""
        sequences, replies = self._sequences(turns)
        counts = list(map(len, replies))
        # The first turn is read in any case, so that there is a gradient, if only of zero.
        asked = [
            index for index, turn in enumerate(turns) if not _is_forced(as_request(turn.observation))
        ] or [0]
        found = [torch.zeros(count, device=self.model.device) for count in counts]
        backend = self._backend(max(map(len, sequences)))
        with self._computing():
            for logits, places in backend.logits(
                [sequences[at] for at in asked], [counts[at] for at in asked]
            ):
                own = [asked[place] for place in places]
                rows = [row for each in places.values() for row in each]
                scores = self._scores(logits, rows, [turns[at] for at in own], [replies[at] for at in own])
                for index, part in zip(own, torch.split(scores, [counts[at] for at in own]), strict=True):
                    found[index] = part
        log_probs = pad_sequence([each.to(found[asked[0]]) for each in found], batch_first=True)
        return log_probs, (torch.arange(max(counts)) < torch.tensor(counts).unsqueeze(1)).to(log_probs.device)

    def passes_for(self, turns: Sequence[Turn]) -> int:
        """Every pass reads a group's prompt again, so a pass is made several times as long as a sequence."""
        asked = [turn for turn in turns if not _is_forced(as_request(turn.observation))]
        sequences = self._sequences(asked or turns[:1])[0]
        longest = max(map(len, sequences))
        is_shared = self._backend(longest) is self._tree
        tokens = len(PrefixTree(sequences)) if is_shared else longest * len(sequences)
        return math.ceil(tokens / int(np.clip(3 * longest, *_TOKENS_A_PASS)))

    def export(self, folder: Path) -> None:
        """Write an adapter for peft, or a whole model for transformers, with the tokenizer."""
        sharded = any(map(is_sharded, self.parameters()))
        self._write(folder, gather_full(dict(self.model.state_dict())) if sharded else None)

    def shard(self, device: torch.device) -> None:
        """Split the model among the ranks. An adapter is small, so every rank keeps all of it."""
        from proctor.lm.model import sharding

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
        with drafting(folder) as draft, without_progress_bars():
            self.model.save_pretrained(draft, state_dict=weights)
            self.tokenizer.save_pretrained(draft)
            shutil.rmtree(folder, ignore_errors=True)
            draft.replace(folder)

    def to(self, *arguments: Any, **keywords: Any) -> Self:
        """Move or cast the whole model, with its frozen weights."""
        self.model.to(*arguments, **keywords)
        return self

    @property
    def _is_bfloat16(self) -> bool:
        return computes_in_bfloat16(self.settings, self.model.device) or self.model.dtype == torch.bfloat16

    def _draft(self, request: Request, prompt: Tokens, rng: np.random.Generator | None) -> Draft:
        if _is_forced(request):
            tokens = list(self.chat_tokenizer.demonstrated(request, request["choices"][0]))
            return Draft(len(tokens), None, rng, tokens, [0.0] * len(tokens), is_whole=True)
        return Draft(self.chat_tokenizer.room(request, prompt), self._constraints.begin(request), rng)

    def _prompts(self, requests: Sequence[Request]) -> list[Tokens]:
        keys = list(map(repr, requests))
        distinct = dict(zip(keys, requests, strict=True))
        prompts = {key: self.chat_tokenizer.prompt(request) for key, request in distinct.items()}
        return [prompts[key] for key in keys]

    def _sequences(self, turns: Sequence[Turn]) -> tuple[list[Tokens], list[Tokens]]:
        """Return what the model reads for each turn, and the reply that it is to write."""
        requests = [as_request(turn.observation) for turn in turns]
        replies = [
            self.chat_tokenizer.demonstrated(request, turn.action)
            if turn.tokens is None
            else tuple(turn.tokens.tolist())
            for request, turn in zip(requests, turns, strict=True)
        ]
        pairs = zip(self._prompts(requests), replies, strict=True)
        return [(*prompt, *reply[:-1]) for prompt, reply in pairs], replies

    def _scores(
        self, logits: Tensor, rows: list[int], turns: Sequence[Turn], replies: Sequence[Tokens]
    ) -> Tensor:
        """Return the log-probabilities of the replies' tokens, given the row of logits that each follows."""
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        logits = logits if self.temperature == 1 else logits / self.temperature
        masks = [
            self._constraints.masks(as_request(turn.observation), reply)
            for turn, reply in zip(turns, replies, strict=True)
        ]
        if any(masks):
            free = np.ones(logits.shape[1], bool)
            allowed = [
                row for own, reply in zip(masks, replies, strict=True) for row in own or [free] * len(reply)
            ]
            logits = logits[rows].masked_fill(
                torch.from_numpy(~np.array(allowed)).to(logits.device), -torch.inf
            )
            rows = list(range(len(rows)))
        tokens = [token for reply in replies for token in reply]
        return token_log_probs(logits, *torch.tensor([rows, tokens], device=logits.device))

    def _backend(self, longest: int) -> LogitsBackend:
        """Choose the backend. A prefix tree's mask replaces the model's own, so it cannot serve past a
        sliding window.
        """
        return self._tree if self._tree and longest <= (self._window or longest) else self._plain

    @contextmanager
    def _computing(self) -> Iterator[None]:
        """Set the precision. While learning, put the layers that save memory, or drop out, in training
        mode."""
        settings = self.settings
        is_learning = torch.is_grad_enabled()
        modules = list(self.model.modules()) if settings.dropout or settings.gradient_checkpointing else []
        layers = [each for each in modules if isinstance(each, GradientCheckpointingLayer)]
        # Dropout stays on after the pass, since a checkpointed layer is run again in the backward pass.
        for module in set(modules) - set(layers) if settings.dropout else ():
            module.training = is_learning
        layers = layers if is_learning and settings.gradient_checkpointing else []
        for layer in layers:
            layer.training = True
        try:
            with torch.autocast(self.model.device.type, torch.bfloat16, self._is_bfloat16):
                yield
        finally:
            for layer in layers:
                layer.training = False


def _is_forced(request: Request) -> bool:
    """Say whether there is only one legal reply, so that the model need not be asked."""
    return len(request.get("choices", ())) == 1


def _gather(policy: LanguagePolicy, state: dict[str, Any], prefix: str, *details: Any) -> None:
    """Gather sharded weights, so that a checkpoint holds whole tensors and loads with any number of ranks."""
    state.update(gather_full({name: each for name, each in state.items() if name.startswith(prefix)}))


def _split(policy: LanguagePolicy, state: dict[str, Any], prefix: str, *details: Any) -> None:
    for name, parameter in policy.named_parameters(prefix.removesuffix(".")):
        if name in state:
            state[name] = shard_like(state[name], parameter)
