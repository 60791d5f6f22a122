"""Group-relative policy optimisation: play each problem several times, and move towards the better tries."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from proctor.core.episode import Episode, Group
from proctor.core.nets.device import seeded
from proctor.core.parallel import distributed
from proctor.core.rollouts.collect import mean_scores, play
from proctor.core.settings import Settings
from proctor.core.splits import Mix, Ticket, generator, once, tickets
from proctor.ops.advantages import group_advantages
from proctor.ops.objective import Objective, overlong_penalty
from proctor.runs.profile import span
from proctor.runs.ui.terminal import note, progress
from proctor.runtime.task_and_policy import Trainee
from proctor.training.context import Context
from proctor.training.control.controller import Supervisor
from proctor.training.control.curriculum import Phase
from proctor.training.control.monitor import Monitoring
from proctor.training.gradients import Diverged, MicroBatch, descend
from proctor.training.grpo.loss import Lesson, Reference, accumulate

STAGE = "grpo"


class Grpo(Settings):
    steps: PositiveInt = 200
    """Rounds of playing and updating."""
    passes: PositiveInt | None = None
    """End sooner, after this many passes through the training problems that the task lists."""
    groups: PositiveInt = 16
    """New problems in each step."""
    group_size: int = Field(default=8, ge=2)
    """Episodes of each problem."""
    temperature: PositiveFloat = 1.0
    """Above 1, a policy that cloning has made sure of itself tries other actions."""
    epochs: PositiveInt = 1
    """Passes over a step's groups."""
    minibatches: PositiveInt = 2
    """Updates in each pass."""
    micro_batch: PositiveInt | None = None
    """Episodes in one forward and backward pass. It sets the memory, and not the gradient. On a card it is by
    default sized to free memory."""
    learning_rate: PositiveFloat = 1e-3
    decay: PositiveFloat = 1.0
    """The learning rate is multiplied by this after each step."""
    max_grad_norm: PositiveFloat = 1.0
    objective: Objective = Objective()
    """A section, or just a preset's name."""
    validation_problems: PositiveInt = 200
    validation_levels: list[str] | None = Field(default=None, min_length=1)
    """Those on which the best checkpoint is chosen; the run's if left out."""
    validate_every: PositiveInt = 20
    """Steps between validations."""
    checkpoint_every: PositiveInt = 5
    """Steps between checkpoints."""
    shuffle_rewards: bool = False
    """The control: deal each group's rewards out at random. What such a run gains is not learning."""


class Reinforcement:
    """The policy stays in evaluation mode: dropout would make it differ from the one that sampled."""

    def __init__(
        self, context: Context, settings: Grpo, phases: Sequence[Phase] | None, monitoring: Monitoring | None
    ) -> None:
        settings = _within_passes(context, settings)
        self.context, self.settings, self.policy = context, settings, context.trainee.policy
        self.policy.temperature = settings.temperature
        longest = settings.objective.max_tokens or self.policy.max_tokens * context.trainee.task.max_turns
        self.objective = settings.objective.model_copy(update={"max_tokens": longest})
        self.micro_batch = MicroBatch(self.policy, settings.micro_batch, self.policy.micro_batch)
        self.reference = Reference(self.policy) if self.objective.kl else None
        self.optimiser = torch.optim.Adam(self.policy.parameters(), fused=True)
        self.checkpoints = context.resume(STAGE, self.policy, self.optimiser)
        self.supervisor = Supervisor(context, self.checkpoints, phases, monitoring)

    def run(self) -> None:
        """Leave the policy with the weights that earned the most on validation problems."""
        settings, supervisor, done = self.settings, self.supervisor, self.checkpoints.position.step
        status = ""
        levels = settings.validation_levels or self.context.levels
        self.checkpoints.rescore_best(lambda: self._validate(levels)["reward"], self.context.run.code_version)
        with progress(STAGE, settings.steps, max(0, done)) as advance:
            for step in range(done + 1, settings.steps + 1):
                if supervisor.journal.stopped_at is not None:
                    break
                # Step 0 only scores the starting policy, which stays the best unless training improves on it.
                metrics, score = self.learn(step) if step else {}, None
                due = step % settings.validate_every == 0 or step == settings.steps
                if due or supervisor.intervened:
                    held_out = self._validate(levels)
                    metrics |= {f"validation/{name}": value for name, value in held_out.items()}
                    score, status = held_out["reward"], f"validation reward {held_out['reward']:.3f}"
                metrics |= supervisor.follow_curriculum(step, self._validate if due else None)
                if supervisor.curriculum:
                    supervisor.curriculum.assess(self._validate, finished=step == settings.steps)
                self.context.log.append(STAGE, step, metrics)
                supervisor.save(step, score, due=step % settings.checkpoint_every == 0)
                advance(1 if step else 0, status)
        self.checkpoints.keep_best()
        if self.checkpoints.position.best_step == 0:
            note("warning: GRPO did not raise the validation reward, so the starting policy stays the best")

    def learn(self, step: int) -> dict[str, float]:
        drawn = self._sample(step)
        # What is logged is the first draw, which no filter has biased.
        episodes = [episode for group in drawn for episode in group.episodes]
        scores, groups = mean_scores(episodes), drawn
        figures = {
            "flat_groups": fmean(group.is_flat for group in drawn),
            "group_variance": fmean(
                np.var([each.reward for each in group.episodes], ddof=1) for group in drawn
            ),
            "entropy": -fmean(np.concatenate([turn.log_probs for each in episodes for turn in each.turns])),
            "tokens": fmean(episode.length for episode in episodes),
            "truncated": fmean(episode.truncated for episode in episodes),
        }
        if self.objective.dynamic_sampling:
            groups, figures["refills"] = self._refilled(step, drawn)
        try:
            figures |= self._update(step, groups) if groups else {}
        except Diverged:
            if not self.supervisor.survives_divergence:
                raise
            figures["diverged"] = 1.0
        self.supervisor.review(step, drawn, scores, figures)
        return scores | figures

    @span("playing")
    def _sample(self, step: int, *refill: int) -> list[Group]:
        context, settings = self.context, self.settings
        curriculum = self.supervisor.curriculum
        step = curriculum.first_pass(step) if curriculum else step
        stream, dealt = (context.seed, STAGE, step, *refill), step - 1 + sum(refill) * settings.steps
        problems = tickets(
            "train", self.supervisor.levels, settings.groups, *stream, dealt=dealt * settings.groups
        )
        groups = context.workers.map(partial(_play_groups, settings), problems)
        return [group.reweighted(self.supervisor.factors) for group in groups]

    def _refilled(self, step: int, drawn: Sequence[Group]) -> tuple[list[Group], float]:
        """Groups of mixed outcomes, as many as were drawn if the refills allow, and the refills used."""
        mixed, refills = [group for group in drawn if not group.is_flat], 0
        while len(mixed) < len(drawn) and refills < self.objective.max_refills:
            refills += 1
            mixed += [group for group in self._sample(step, refills) if not group.is_flat]
        return mixed[: len(drawn)], refills

    @span("updating")
    def _update(self, step: int, groups: Sequence[Group]) -> dict[str, float]:
        settings, objective, rng = self.settings, self.objective, generator(self.context.seed, STAGE, step)
        rewards, lengths = torch.tensor(
            [[(each.reward, each.length) for each in group.episodes] for group in groups], dtype=torch.float64
        ).unbind(dim=2)
        rewards = rewards + overlong_penalty(objective, lengths)
        if settings.shuffle_rewards:
            rewards = torch.from_numpy(rng.permuted(rewards.numpy(), axis=1))
        advantages = group_advantages(rewards, scale=objective.scale_advantages).flatten().tolist()
        lessons = list(map(Lesson, (each for group in groups for each in group.episodes), advantages))
        lessons = (
            distributed.mapped(partial(self._anchored, self.reference), lessons)
            if self.reference
            else lessons
        )

        rate = settings.learning_rate * settings.decay ** (step - 1) * self.supervisor.caution
        self.optimiser.param_groups[0]["lr"] = rate
        size = settings.group_size
        epochs = [
            np.array_split(rng.permutation(len(groups)), min(settings.minibatches, len(groups)))
            for _ in range(settings.epochs)
        ]
        if self.policy.rounds_coarsely:
            # Rounding depends on what shares a pass, so every epoch keeps the first one's minibatches.
            epochs = epochs[:1] * settings.epochs
        minibatches = [
            [lesson for index in chosen for lesson in lessons[index * size : (index + 1) * size]]
            for epoch in epochs
            for chosen in epoch
        ]
        updates = []
        with seeded(self.context.seed, STAGE, step):
            # The first minibatch needs no pass of its own for this, as nothing has been updated before it.
            for minibatch in minibatches[1 : len(epochs[0])] if self.policy.rounds_coarsely else ():
                with torch.no_grad():
                    self._accumulate(minibatch)
            for minibatch in minibatches:
                figures = self._accumulate(minibatch)
                norm = descend(self.policy, self.optimiser, settings.max_grad_norm, f"{STAGE}, step {step}")
                updates.append({"grad_norm": norm, **figures})
        names = dict.fromkeys(name for update in updates for name in update)
        return {name: fmean(update.get(name, 0.0) for update in updates) for name in names}

    def _accumulate(self, lessons: Sequence[Lesson]) -> dict[str, float]:
        work = partial(accumulate, self.policy, self.objective, lessons)
        run = partial(self.micro_batch.run, work, len(lessons), measure=torch.is_grad_enabled())
        return distributed.summed(run)

    def _anchored(self, reference: Reference, lessons: Sequence[Lesson]) -> list[Lesson]:
        return self.micro_batch.run(partial(reference.anchored, lessons), len(lessons), measure=False)

    @span("validating")
    def _validate(self, levels: Mix) -> Mapping[str, float]:
        problems = tickets("validation", levels, self.settings.validation_problems, self.context.seed, STAGE)
        episodes = self.context.workers.map(_play_once, once(self.context.trainee.task, problems))
        return mean_scores([episode.reweighted(self.supervisor.factors) for episode in episodes])


def _within_passes(context: Context, settings: Grpo) -> Grpo:
    size = sum(len(context.trainee.task.listed(level, "train") or ()) for level in context.levels)
    if settings.passes is None or not size:
        return settings
    steps = min(settings.steps, math.ceil(settings.passes * size / settings.groups))
    return settings.model_copy(update={"steps": steps})


def _play_groups(settings: Grpo, trainee: Trainee, batch: Sequence[Ticket]) -> list[Group]:
    trainee.policy.temperature = settings.temperature
    return play(trainee.task, trainee.policy, batch, size=settings.group_size, sample=True)


def _play_once(trainee: Trainee, batch: Sequence[Ticket]) -> list[Episode]:
    return [group.episodes[0].without_turns() for group in play(trainee.task, trainee.policy, batch)]
