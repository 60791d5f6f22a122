"""Supervised learning with validation and early stopping: behaviour cloning, and a task's own stages."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal, TypeVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from proctor.core.episode import Episode, Turn
from proctor.core.errors import InputError, did_you_mean
from proctor.core.nets.device import seeded
from proctor.core.parallel import distributed
from proctor.core.rollouts.guard import draw, fresh_copy
from proctor.core.settings import Settings
from proctor.core.splits import ProblemRef, generator
from proctor.core.task import Split
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.ui.terminal import progress
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.training.context import RunContext
from proctor.training.gradients import MicroBatch, backward, broadcast_buffers, optimiser_step
from proctor.training.muon import Muon
from proctor.training.supervised.datasets import cached_records

Example = TypeVar("Example")
Loss = Callable[[Sequence[Example]], tuple[Tensor, int]]
"""A batch's mean loss, and the number of terms in that mean."""


class SupervisedSettings(Settings):
    epochs: PositiveInt = 30
    """The most passes over the examples."""
    batch_size: PositiveInt = 64
    micro_batch: PositiveInt | None = None
    """The number of examples in one forward and backward pass. It sets the memory, and not the gradient."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Muon takes the matrices, and leaves the rest to AdamW."""
    learning_rate: PositiveFloat = 1e-3
    decay: PositiveFloat = 1.0
    """The learning rate is multiplied by this after each epoch."""
    anneal: float = Field(default=0.0, ge=0, le=1)
    """The last share of all the updates, over which the learning rate falls to zero."""
    weight_decay: NonNegativeFloat = 0.01
    """The weight decay, which is decoupled as in AdamW."""
    max_grad_norm: PositiveFloat = 1.0
    patience: PositiveInt = 4
    """Stop after this many epochs without a lower validation loss."""


class AuxiliaryStageSettings(SupervisedSettings):
    problems: PositiveInt = 1000
    validation_problems: PositiveInt = 200
    freeze: list[str] = Field(default_factory=list)
    """Globs of the network's parameters that this stage leaves as they are."""


def clone(
    context: RunContext, settings: SupervisedSettings, train: Sequence[Episode], validation: Sequence[Episode]
) -> None:
    """Fit the policy to the demonstrated turns, by the mean negative log-likelihood of their tokens."""
    policy = context.task_and_policy.policy

    def loss(turns: Sequence[Turn]) -> tuple[Tensor, int]:
        log_probs, mask = policy.log_probs(turns)
        return -log_probs[mask].mean(), int(mask.sum())

    turns = [[turn for episode in episodes for turn in episode.turns] for episodes in (train, validation)]
    policy.prepare_cloning([*turns[0], *turns[1]])
    fit(context, "cloning", settings, policy, loss, *turns)


def train_stage(context: RunContext, name: str, settings: AuxiliaryStageSettings) -> None:
    """Fit one of the task's own networks to the task's own examples, then freeze it."""
    stage = context.task_and_policy.stages[name]
    _thaw(stage.network, settings.freeze, f"stages.{name}.freeze")

    def examples(split: Split, count: int) -> list[Any]:
        found = [
            item
            for items in cached_records(context, name, split, count, partial(_examples, name))
            for item in items
        ]
        if not found:
            raise InputError(f"stage '{name}' got no examples from its {count} {split} problems")
        return found

    train = examples("train", settings.problems)
    validation = examples("validation", settings.validation_problems)
    checkpoints = fit(
        context,
        name,
        settings,
        stage.network,
        lambda batch: (stage.loss(batch), len(batch)),
        train,
        validation,
    )
    stage.network.requires_grad_(False)
    if stage.calibrate:
        stage.calibrate(validation)
        checkpoints.amend_best()


def fit(
    context: RunContext,
    stage: str,
    settings: SupervisedSettings,
    network: nn.Module,
    loss: Loss[Example],
    train: Sequence[Example],
    validation: Sequence[Example],
) -> Checkpoints:
    """Minimise a loss with early stopping, and leave the network with the weights of its best epoch."""
    kind = Muon if settings.optimiser == "muon" else partial(torch.optim.AdamW, fused=True)
    optimiser = kind(network.parameters(), weight_decay=settings.weight_decay)
    checkpoints = context.resume(stage, network, optimiser)
    first = max(0, checkpoints.position.step) + 1
    micro_batch = MicroBatch(network, settings.micro_batch, getattr(network, "micro_batch", None))
    with progress(stage, settings.epochs, first - 1) as advance:
        for epoch in range(first, settings.epochs + 1):
            if checkpoints.position.step - checkpoints.position.best_step >= settings.patience:
                break
            order = generator(context.seed, stage, epoch).permutation(len(train))
            total = 0.0
            with seeded(context.seed, stage, epoch):
                network.train()
                batches = list(_batches([train[index] for index in order], settings.batch_size))
                for done, batch in enumerate(batches):
                    for group in optimiser.param_groups:
                        group["lr"] = _rate(settings, epoch, done / len(batches))
                    total += _accumulate(network, loss, batch, micro_batch) * len(batch)
                    optimiser_step(network, optimiser, settings.max_grad_norm, f"{stage}, epoch {epoch}")
                network.eval()
                broadcast_buffers(network)
                with torch.no_grad():
                    sums = distributed.all_reduce_sum(
                        partial(micro_batch.run, partial(_sums, loss, validation), settings.batch_size)
                    )
            held_out = sums["loss"] / sums["terms"]
            context.log.append(stage, epoch, {"loss": total / len(train), "validation/loss": held_out})
            checkpoints.save(epoch, -held_out)
            advance(1, f"validation loss {held_out:.3f}")
    checkpoints.load_best()
    return checkpoints


def _thaw(network: nn.Module, frozen: Sequence[str], where: str) -> None:
    names = [name for name, _ in network.named_parameters()]
    for glob in frozen:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InputError(f"{where}: no parameter matches '{glob}'; {did_you_mean(glob, names)}")
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not any(fnmatchcase(name, glob) for glob in frozen))
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError(f"{where}: leaves nothing to train")


def _rate(settings: SupervisedSettings, epoch: int, share: float) -> float:
    left = 1 - (epoch - 1 + share) / settings.epochs
    annealed = left / settings.anneal if left < settings.anneal else 1.0
    return settings.learning_rate * settings.decay ** (epoch - 1) * annealed


def _accumulate(
    network: nn.Module, loss: Loss[Example], batch: Sequence[Example], micro: MicroBatch
) -> float:
    """Leave this rank's share of the gradient of the batch's mean loss, and return that loss.

    The number of terms is known only afterwards, so the number of examples stands in for it until then.
    """
    sums = distributed.all_reduce_sum(partial(micro.run, partial(_sums, loss, batch), len(batch)))
    for parameter in network.parameters() if sums["terms"] != len(batch) else ():
        if parameter.grad is not None:
            parameter.grad.mul_(len(batch) / sums["terms"])
    return sums["loss"] / sums["terms"]


def _sums(loss: Loss[Example], examples: Sequence[Example], size: int) -> dict[str, float]:
    """Sum the loss and its terms over this rank's share, and add to the gradients unless they are off."""
    sums = {"loss": 0.0, "terms": 0.0}
    for part in _batches(distributed.local_shard(examples), size):
        value, terms = loss(part)
        if torch.is_grad_enabled():
            backward(value * (terms / len(examples)))
        sums["loss"], sums["terms"] = sums["loss"] + value.item() * terms, sums["terms"] + terms
    return sums


def _batches(examples: Sequence[Example], size: int) -> Iterator[Sequence[Example]]:
    return (examples[start : start + size] for start in range(0, len(examples), size))


def _examples(name: str, task_and_policy: TaskAndPolicy, refs: Sequence[ProblemRef]) -> list[list[Any]]:
    make = task_and_policy.stages[name].examples
    task = task_and_policy.task
    return [
        list(make(fresh_copy(task, ref, draw(task, ref)), generator("examples", ref.seed))) for ref in refs
    ]
