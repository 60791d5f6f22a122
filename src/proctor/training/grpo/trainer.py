"""Group-relative policy optimisation (Shao et al., arXiv 2402.03300).

Each step collects several episodes of each problem, estimates each one's advantage within its group, and
updates the policy towards the better ones.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from proctor.core.episode import Group
from proctor.core.nets.device import seeded
from proctor.core.parallel import distributed
from proctor.core.rollouts.collect import collect_rollouts, mean_scores
from proctor.core.settings import Settings
from proctor.core.splits import LevelMix, ProblemRef, generator, sample_problems
from proctor.ops.advantages import group_advantages
from proctor.ops.objective import Objective, overlong_penalty
from proctor.runs.profile import span
from proctor.runs.ui.terminal import note, progress
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.training.context import RunContext
from proctor.training.control.controller import Controller
from proctor.training.control.curriculum import CurriculumStage
from proctor.training.control.monitor import MonitorSettings
from proctor.training.gradients import Diverged, MicroBatch, optimiser_step
from proctor.training.grpo.loss import ReferencePolicy, TrainingSample, accumulate

STAGE = "grpo"


class GRPOSettings(Settings):
    steps: PositiveInt = 200
    """The number of rounds of collecting episodes and updating."""
    passes: PositiveInt | None = None
    """End sooner, after this many passes through the training problems that the task lists."""
    groups: PositiveInt = 16
    """The number of new problems in each step."""
    group_size: int = Field(default=8, ge=2)
    """The number of episodes of each problem."""
    temperature: PositiveFloat = 1.0
    """The sampling temperature. Above 1, a policy that cloning has made sure of itself tries other actions.
    """
    epochs: PositiveInt = 1
    """The number of epochs over a step's groups."""
    minibatches: PositiveInt = 2
    """The number of updates in each epoch."""
    micro_batch: PositiveInt | None = None
    """The number of episodes in one forward and backward pass. It sets the memory, and not the gradient. On a
    GPU the default fits the free memory.
    """
    learning_rate: PositiveFloat = 1e-3
    decay: PositiveFloat = 1.0
    """The learning rate is multiplied by this after each step."""
    max_grad_norm: PositiveFloat = 1.0
    objective: Objective = Objective()
    """The loss, as a section or just a preset's name."""
    validation_problems: PositiveInt = 200
    validation_levels: list[str] | None = Field(default=None, min_length=1)
    """The levels on which the best checkpoint is chosen. By default they are the run's."""
    validate_every: PositiveInt = 20
    """The number of steps between validations."""
    checkpoint_every: PositiveInt = 5
    """The number of steps between checkpoints."""
    shuffle_rewards: bool = False
    """Whether to shuffle each group's rewards, as a control. What such a run gains is not learning."""


class GRPOTrainer:
    """Trains a policy by GRPO. Dropout stays off, so that the policy that learns is the one that sampled."""

    def __init__(
        self,
        context: RunContext,
        settings: GRPOSettings,
        stages: Sequence[CurriculumStage] | None,
        monitor_settings: MonitorSettings | None,
    ) -> None:
        settings = _within_passes(context, settings)
        self.context = context
        self.settings = settings
        self.policy = context.task_and_policy.policy
        self.policy.temperature = settings.temperature
        longest = (
            settings.objective.max_tokens or self.policy.max_tokens * context.task_and_policy.task.max_turns
        )
        self.objective = settings.objective.model_copy(update={"max_tokens": longest})
        self.micro_batch = MicroBatch(self.policy, settings.micro_batch, self.policy.micro_batch)
        self.reference = ReferencePolicy(self.policy) if self.objective.kl else None
        self.optimiser = torch.optim.Adam(self.policy.parameters(), fused=True)
        self.checkpoints = context.resume(STAGE, self.policy, self.optimiser)
        self.controller = Controller(context, self.checkpoints, stages, monitor_settings)

    def run(self) -> None:
        """Train for the recipe's steps, and leave the policy with the weights that validated best."""
        settings = self.settings
        controller = self.controller
        last_step = self.checkpoints.position.step
        status = ""
        levels = settings.validation_levels or self.context.levels
        self.checkpoints.rescore_if_code_changed(
            self.context.run.code_version, lambda: self._validate(levels)["reward"]
        )
        with progress(STAGE, settings.steps, max(0, last_step)) as advance:
            for step in range(last_step + 1, settings.steps + 1):
                if controller.journal.stopped_at is not None:
                    break
                # Step 0 only scores the starting policy, which stays the best unless training improves on it.
                metrics = self.learn(step) if step else {}
                score = None
                due = step % settings.validate_every == 0 or step == settings.steps
                if due or controller.intervened:
                    held_out = self._validate(levels)
                    metrics |= {f"validation/{name}": value for name, value in held_out.items()}
                    score = held_out["reward"]
                    status = f"validation reward {held_out['reward']:.3f}"
                metrics |= controller.follow_curriculum(
                    step, self._validate, due=due, finished=step == settings.steps
                )
                self.context.log.append(STAGE, step, metrics)
                controller.save(step, score, due=step % settings.checkpoint_every == 0)
                advance(1 if step else 0, status)
        self.checkpoints.load_best()
        if self.checkpoints.position.best_step == 0:
            note("warning: GRPO did not raise the validation reward, so the starting policy stays the best")

    def learn(self, step: int) -> dict[str, float]:
        drawn = self._collect(step)
        # What is logged is the first draw, which no filter has biased.
        episodes = [episode for group in drawn for episode in group.episodes]
        scores = mean_scores(episodes)
        groups = drawn
        stats = {
            "flat_groups": fmean(group.is_flat for group in drawn),
            "group_variance": fmean(
                np.var([each.reward for each in group.episodes], ddof=1) for group in drawn
            ),
            "entropy": -fmean(np.concatenate([turn.log_probs for each in episodes for turn in each.turns])),
            "tokens": fmean(episode.length for episode in episodes),
            "truncated": fmean(episode.truncated for episode in episodes),
        }
        if self.objective.dynamic_sampling:
            groups, stats["refills"] = self._refilled(step, drawn)
        try:
            stats |= self._update(step, groups) if groups else {}
        except Diverged:
            if not self.controller.survives_divergence:
                raise
            stats["diverged"] = 1.0
        self.controller.review(step, drawn, scores, stats)
        return scores | stats

    @span("playing")
    def _collect(self, step: int, *refill: int) -> list[Group]:
        context = self.context
        settings = self.settings
        curriculum = self.controller.curriculum
        step = curriculum.replayed_step(step) if curriculum else step
        stream = (context.seed, STAGE, step, *refill)
        offset = step - 1 + sum(refill) * settings.steps
        problems = sample_problems(
            "train", self.controller.levels, settings.groups, *stream, offset=offset * settings.groups
        )
        groups = context.workers.map(partial(_collect_groups, settings), problems)
        return [group.reweighted(self.controller.factors) for group in groups]

    def _refilled(self, step: int, drawn: Sequence[Group]) -> tuple[list[Group], float]:
        """Replace flat groups by newly drawn ones, as DAPO does. Return the groups, and the number of
        refills.
        """
        mixed = [group for group in drawn if not group.is_flat]
        refills = 0
        while len(mixed) < len(drawn) and refills < self.objective.max_refills:
            refills += 1
            mixed += [group for group in self._collect(step, refills) if not group.is_flat]
        return mixed[: len(drawn)], refills

    @span("updating")
    def _update(self, step: int, groups: Sequence[Group]) -> dict[str, float]:
        settings = self.settings
        objective = self.objective
        rng = generator(self.context.seed, STAGE, step)
        rewards, lengths = torch.tensor(
            [[(each.reward, each.length) for each in group.episodes] for group in groups], dtype=torch.float64
        ).unbind(dim=2)
        rewards = rewards + overlong_penalty(objective, lengths)
        if settings.shuffle_rewards:
            rewards = torch.from_numpy(rng.permuted(rewards.numpy(), axis=1))
        advantages = group_advantages(rewards, scale=objective.scale_advantages).flatten().tolist()
        samples = list(map(TrainingSample, (each for group in groups for each in group.episodes), advantages))
        samples = (
            distributed.map_over_ranks(partial(self._with_ref_log_probs, self.reference), samples)
            if self.reference
            else samples
        )

        rate = settings.learning_rate * settings.decay ** (step - 1) * self.controller.lr_scale
        self.optimiser.param_groups[0]["lr"] = rate
        size = settings.group_size
        epochs = [
            np.array_split(rng.permutation(len(groups)), min(settings.minibatches, len(groups)))
            for _ in range(settings.epochs)
        ]
        if self.policy.rounds_coarsely:
            # Rounding depends on what shares a batch, so every epoch keeps the first one's minibatches.
            epochs = epochs[:1] * settings.epochs
        minibatches = [
            [sample for index in chosen for sample in samples[index * size : (index + 1) * size]]
            for epoch in epochs
            for chosen in epoch
        ]
        updates = []
        with seeded(self.context.seed, STAGE, step):
            # In low precision, recompute the old log-probabilities before any update. The first minibatch
            # gets them from its own forward pass.
            for minibatch in minibatches[1 : len(epochs[0])] if self.policy.rounds_coarsely else ():
                with torch.no_grad():
                    self._accumulate(minibatch)
            for minibatch in minibatches:
                stats = self._accumulate(minibatch)
                norm = optimiser_step(
                    self.policy, self.optimiser, settings.max_grad_norm, f"{STAGE}, step {step}"
                )
                updates.append({"grad_norm": norm, **stats})
        names = dict.fromkeys(name for update in updates for name in update)
        return {name: fmean(update.get(name, 0.0) for update in updates) for name in names}

    def _accumulate(self, samples: Sequence[TrainingSample]) -> dict[str, float]:
        work = partial(accumulate, self.policy, self.objective, samples)
        run = partial(self.micro_batch.run, work, len(samples), measure=torch.is_grad_enabled())
        return distributed.all_reduce_sum(run)

    def _with_ref_log_probs(
        self, reference: ReferencePolicy, samples: Sequence[TrainingSample]
    ) -> list[TrainingSample]:
        return self.micro_batch.run(
            partial(reference.with_ref_log_probs, samples), len(samples), measure=False
        )

    def _validate(self, levels: LevelMix) -> Mapping[str, float]:
        return self.context.validate(
            levels, self.settings.validation_problems, self.controller.factors, STAGE
        )


def _within_passes(context: RunContext, settings: GRPOSettings) -> GRPOSettings:
    size = sum(len(context.task_and_policy.task.listed(level, "train") or ()) for level in context.levels)
    if settings.passes is None or not size:
        return settings
    steps = min(settings.steps, math.ceil(settings.passes * size / settings.groups))
    return settings.model_copy(update={"steps": steps})


def _collect_groups(
    settings: GRPOSettings, task_and_policy: TaskAndPolicy, batch: Sequence[ProblemRef]
) -> list[Group]:
    task_and_policy.policy.temperature = settings.temperature
    return collect_rollouts(
        task_and_policy.task, task_and_policy.policy, batch, size=settings.group_size, sample=True
    )
