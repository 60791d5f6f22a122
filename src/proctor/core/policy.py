"""The interface that the trainers need of a policy, and its implementation by a small network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from proctor.core.episode import EpisodeState, Turn
from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import MASKED, Categorical, ClippedNormal, Distribution
from proctor.core.nets.networks import DefaultNetwork
from proctor.core.nets.observations import collate, distinct, entries


class Policy(nn.Module, ABC):
    """A policy that emits an action as tokens: one for each part of it, or many for a language model."""

    temperature = 1.0
    """Divides the logits of discrete tokens, in sampling and in `log_probs` alike."""
    truncation: tuple[Any, ...] = ()
    """A language model samples within this `top_k`, `top_p` and `min_p`. `log_probs` ignores them."""
    max_tokens: int
    """The most tokens in a turn."""
    micro_batch: int | None = None
    """How many episodes or turns to differentiate at once, unless a recipe says. None is all of them."""
    rounds_coarsely = False
    """Whether rounding makes the log-probabilities from sampling differ from those of `log_probs`."""

    @abstractmethod
    def act(
        self, observations: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> list[Turn]:
        """Return a turn for each observation, sampled with its own generator, or the likeliest without."""

    def act_in(
        self, episodes: Sequence[EpisodeState], rngs: Sequence[np.random.Generator] | None
    ) -> list[Turn]:
        """Take a turn in each episode. A policy that reads action masks or keeps a memory overrides this."""
        return self.act([episode.observation for episode in episodes], rngs)

    @abstractmethod
    def log_probs(self, turns: Sequence[Turn]) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of recorded turns, and the mask of real tokens, as [turns, tokens]."""

    def passes_for(self, turns: Sequence[Turn]) -> int | None:
        """Return in how many passes a CPU should differentiate these turns, or None to go by
        `micro_batch`."""
        return None

    def prepare_cloning(self, turns: Sequence[Turn]) -> None:
        """Look at the demonstrations before any is learned from, as a normaliser must."""

    def shard(self, device: torch.device) -> None:
        """Split the weights among the ranks, and move this one's part to the device."""
        raise InputError("--shard is for a language model; a small network is copied to every rank")

    def export(self, folder: Path) -> None:
        """Write the policy in another library's format, if there is one that its users expect."""


class NetworkPolicy(Policy):
    """A network over Gymnasium spaces.

    The network maps a collated batch to [batch, outputs]. With a Choice it gives [batch, candidates,
    outputs]: a candidate's logit, then the other parts as they would be if it were chosen.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        network: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.observation_space = observation_space
        self.layout = ActionLayout(action_space)
        self.max_tokens = self.layout.tokens
        choice = self.layout.choice
        if choice and not isinstance(entries(observation_space).get(choice.among), spaces.Sequence):
            raise InputError(f"{choice} needs Candidates under that key in the observation space")
        self.has_own_network = network is not None
        self.network = DefaultNetwork(observation_space, self.layout) if network is None else network

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def act(
        self, observations: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> list[Turn]:
        return self.act_in(list(map(EpisodeState, observations)), rngs)

    @torch.no_grad()
    def act_in(
        self, episodes: Sequence[EpisodeState], rngs: Sequence[np.random.Generator] | None
    ) -> list[Turn]:
        noise = None
        if rngs is not None:
            uniform = np.array([rng.random(self.layout.tokens) for rng in rngs], np.float32)
            noise = torch.from_numpy(uniform).clamp(1e-7, 1 - 1e-7).to(self.device)
        tokens = torch.zeros(len(episodes), self.layout.tokens, device=self.device)
        log_probs = torch.zeros_like(tokens)
        for part, outputs, span in self._parts(episodes, tokens):
            tokens[:, span] = part.sample(outputs, None if noise is None else noise[:, span])
            log_probs[:, span] = part.log_prob(outputs, tokens[:, span])
        if not log_probs.isfinite().all():
            raise InputError("the policy's output is not finite: look for NaN or infinity in an observation")
        rows = zip(episodes, tokens.cpu().numpy(), log_probs.cpu().numpy(), strict=True)
        return [
            Turn(seen.observation, self.layout.decode(row), row, log_prob, action_mask=seen.action_mask)
            for seen, row, log_prob in rows
        ]

    def log_probs(self, turns: Sequence[Turn]) -> tuple[Tensor, Tensor]:
        recorded = [self.layout.encode(turn.action) if turn.tokens is None else turn.tokens for turn in turns]
        tokens = torch.from_numpy(np.stack(recorded)).to(self.device)
        parts = self._parts(turns, tokens)
        log_probs = torch.cat(
            [part.log_prob(outputs, tokens[:, span]) for part, outputs, span in parts], dim=1
        )
        return log_probs, torch.ones_like(log_probs, dtype=torch.bool)

    @torch.no_grad()
    def first_probabilities(self, states: Sequence[EpisodeState]) -> Tensor:
        """Return the distribution of the first token, which must be categorical, as [states, values]."""
        _, logits, _ = next(self._parts(states, torch.zeros(0)))
        return logits.cpu().double().softmax(dim=1)

    def _parts(
        self, states: Sequence[EpisodeState | Turn], tokens: Tensor
    ) -> Iterator[tuple[Distribution, Tensor, slice]]:
        """Yield each action part's distribution, outputs and token columns, from one forward pass.

        The choice is read from `tokens` only after it has been yielded, so a sampler can fill it in.
        """
        unique, inverse = distinct([state.observation for state in states])
        batch = collate(self.observation_space, unique, self.device)
        outputs = self.network(batch)
        real = batch[f"{self.layout.choice.among}_mask"] if self.layout.choice else None
        expected = (*((len(unique),) if real is None else real.shape), self.layout.outputs)
        if outputs.shape != expected:
            raise InputError(
                f"the network returned shape {tuple(outputs.shape)}, and the action needs {expected}"
            )
        outputs = outputs[inverse]
        allowed, masks = self._masks(states, None if real is None else real[inverse])
        token = output = masked = 0
        if allowed is not None:
            yield (
                Categorical(allowed.shape[1]),
                _allow(outputs[..., 0] / self.temperature, allowed),
                slice(0, 1),
            )
            outputs = outputs[torch.arange(len(outputs), device=self.device), tokens[:, 0].long()]
            token = output = 1
        for part in self.layout.parts:
            own = outputs[:, output : output + part.size]
            if not isinstance(part, ClippedNormal):
                own = own / self.temperature
            if isinstance(part, Categorical) and masks is not None:
                own = _allow(own, masks[:, masked : masked + part.size])
                masked += part.size
            yield part, own, slice(token, token + part.tokens)
            token = token + part.tokens
            output = output + part.size

    def _masks(
        self, states: Sequence[EpisodeState | Turn], real: Tensor | None
    ) -> tuple[Tensor | None, Tensor | None]:
        """Return the candidates that may be chosen, and the mask of the action's other parts."""
        given = list(map(_mask_of, states))
        if given[0] is None:
            return real, None
        counts = [0] * len(states) if real is None else real.sum(dim=1).tolist()
        choices, rests = zip(*map(self.layout.split_mask, given, counts), strict=True)
        if real is not None and choices[0] is not None:
            real = real.masked_scatter(real, torch.from_numpy(np.concatenate(choices)).to(self.device))
        return real, None if rests[0] is None else torch.from_numpy(np.array(rests)).to(self.device)


def _mask_of(state: EpisodeState | Turn) -> Any:
    seen = state.observation
    return seen.get("action_mask", state.action_mask) if isinstance(seen, dict) else state.action_mask


def _allow(logits: Tensor, allowed: Tensor) -> Tensor:
    if not allowed.any(dim=1).all():
        raise InputError("an observation allows no action: its candidates or its action_mask are empty")
    return logits.masked_fill(~allowed, MASKED)
