"""Group-relative policy optimisation: play each problem several times, and move towards the better tries."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from proctor.core.device import seeded
from proctor.core.episode import Episode, Group
from proctor.core.policy import Policy
from proctor.core.problems import Ticket, generator
from proctor.core.settings import Settings
from proctor.ops.advantages import flat_groups, group_advantages
from proctor.ops.objective import Objective, clipped_surrogate, kl_estimate, ratios, token_weights
from proctor.runs.terminal import note, progress
from proctor.training.context import Context, descend
from proctor.training.rollouts import mean_scores, play
from proctor.training.trainee import Trainee

STAGE = "grpo"


class Grpo(Settings):
    steps: PositiveInt = 200
    """Rounds of playing and updating."""
    groups: PositiveInt = 16
    """New problems in each step."""
    group_size: int = Field(default=8, ge=2)
    temperature: PositiveFloat = 1.0
    """Above 1, a policy that cloning has made sure of itself tries other actions."""
    epochs: PositiveInt = 1
    """Passes over a step's groups."""
    minibatches: PositiveInt = 2
    """Updates in each pass."""
    learning_rate: PositiveFloat = 1e-3
    decay: PositiveFloat = 1.0
    """The learning rate is multiplied by this after each step."""
    max_grad_norm: PositiveFloat = 1.0
    objective: Objective = Objective()
    validation_problems: PositiveInt = 200
    validate_every: PositiveInt = 20
    checkpoint_every: PositiveInt = 5
    shuffle_rewards: bool = False
    """The control: deal each group's rewards out at random. What such a run gains is not learning."""


def reinforce(context: Context, settings: Grpo) -> None:
    """Leave the policy with the weights that earned the most on validation problems."""
    # The policy stays in evaluation mode: dropout would make it differ from the one that sampled.
    policy = context.trainee.policy
    policy.temperature = settings.temperature
    reference = copy.deepcopy(policy) if settings.objective.kl else None
    optimiser = torch.optim.Adam(policy.parameters(), fused=True)
    checkpoints = context.resume(STAGE, policy, optimiser)
    validation = context.tickets("validation", settings.validation_problems, STAGE)
    status = ""
    with progress(STAGE, settings.steps, max(0, checkpoints.position.step)) as advance:
        for step in range(checkpoints.position.step + 1, settings.steps + 1):
            # Step 0 only scores the starting policy, which stays the best unless training improves on it.
            metrics = _learn(context, settings, reference, optimiser, step) if step else {}
            score = None
            if step % settings.validate_every == 0 or step == settings.steps:
                held_out = mean_scores(list(context.workers.map(_validate, validation)))
                metrics |= {f"validation/{name}": value for name, value in held_out.items()}
                score = held_out["reward"]
                status = f"validation reward {score:.3f}"
            context.log.append(STAGE, step, metrics)
            if score is not None or step % settings.checkpoint_every == 0:
                checkpoints.save(step, score)
            advance(1 if step else 0, status)
    checkpoints.keep_best()
    if checkpoints.position.best_step == 0:
        note(
            "warning: GRPO did not raise the validation reward, so its best checkpoint is the starting policy"
        )


def policy_loss(
    policy: Policy,
    reference: Policy | None,
    objective: Objective,
    episodes: Sequence[Episode],
    advantages: Tensor,
) -> tuple[Tensor, dict[str, float]]:
    """The objective over these episodes, each with its advantage, and figures to log."""
    turns = [turn for episode in episodes for turn in episode.turns]
    log_probs, mask = policy.log_probs(turns)
    owners = torch.tensor([index for index, episode in enumerate(episodes) for _ in episode.turns]).to(
        mask.device
    )
    sampled = pad_sequence([torch.as_tensor(turn.log_probs) for turn in turns], batch_first=True).to(
        log_probs
    )
    weights = token_weights(objective, mask.sum(dim=1).to(log_probs), owners).unsqueeze(1) * mask

    ratio = ratios(objective, log_probs - sampled, mask, owners)
    credit = advantages.to(log_probs)[owners].unsqueeze(1)
    losses, clipped = clipped_surrogate(ratio, credit, 1 - objective.clip_low, 1 + objective.clip_high)
    # E[ρ·log π_old] has the gradient of minus the entropy, and needs only the sampled tokens.
    losses = losses + objective.entropy * ratio * sampled
    figures = {"clipped": clipped[mask].float().mean().item(), "entropy": -sampled[mask].mean().item()}
    if reference is not None:
        with torch.no_grad():
            anchor = reference.log_probs(turns)[0]
        divergence = kl_estimate(log_probs.masked_fill(~mask, 0.0), anchor.masked_fill(~mask, 0.0))
        losses = losses + objective.kl * divergence
        figures["kl"] = divergence[mask].mean().item()
    return (weights * losses).sum(), figures


def _learn(
    context: Context, settings: Grpo, reference: Policy | None, optimiser: torch.optim.Optimizer, step: int
) -> dict[str, float]:
    policy, rng = context.trainee.policy, generator(context.seed, STAGE, step)
    problems = context.tickets("train", settings.groups, STAGE, step)
    groups = list(context.workers.map(partial(_sample, settings), problems))
    rewards = np.array([[episode.reward for episode in group.episodes] for group in groups])
    if settings.shuffle_rewards:
        rewards = rng.permuted(rewards, axis=1)
    advantages = group_advantages(torch.from_numpy(rewards), scale=settings.objective.scale_advantages)

    optimiser.param_groups[0]["lr"] = settings.learning_rate * settings.decay ** (step - 1)
    updates = []
    with seeded(context.seed, STAGE, step):
        for _ in range(settings.epochs):
            for chosen in np.array_split(
                rng.permutation(len(groups)), min(settings.minibatches, len(groups))
            ):
                episodes = [episode for index in chosen for episode in groups[index].episodes]
                loss, figures = policy_loss(
                    policy, reference, settings.objective, episodes, advantages[chosen].flatten()
                )
                torch.autograd.backward(loss)
                norm = descend(policy, optimiser, settings.max_grad_norm, f"{STAGE}, step {step}")
                updates.append({"loss": loss.item(), "grad_norm": norm, **figures})
    return {
        **mean_scores([episode for group in groups for episode in group.episodes]),
        "flat_groups": flat_groups(torch.from_numpy(rewards)).float().mean().item(),
        **{name: float(np.mean([update[name] for update in updates])) for name in updates[0]},
    }


def _sample(settings: Grpo, trainee: Trainee, tickets: Sequence[Ticket]) -> list[Group]:
    trainee.policy.temperature = settings.temperature
    return play(trainee.task, trainee.policy, tickets, size=settings.group_size, sample=True)


def _validate(trainee: Trainee, tickets: Sequence[Ticket]) -> list[Episode]:
    return [group.episodes[0].without_turns() for group in play(trainee.task, trainee.policy, tickets)]
