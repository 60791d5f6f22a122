"""Group-relative policy optimisation (Shao et al., arXiv 2402.03300).

Each step collects several episodes of each problem, estimates each one's advantage within its group, and
updates the policy towards the better ones.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
import torch

from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.core.nets.device import seeded
from proctor.core.parallel import distributed
from proctor.core.rollouts.collect import collect_rollouts, mean_scores
from proctor.core.splits import LevelMix, ProblemRef, generator, sample_problems
from proctor.core.task import BatchedTask, TrainerState
from proctor.core.text import Replies
from proctor.ops.advantages import group_advantages
from proctor.ops.objective import overlong_penalty
from proctor.runs.completions import write_completions
from proctor.runs.profile import span
from proctor.runs.ui.terminal import note, progress
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.training.context import RunContext
from proctor.training.control.controller import Controller
from proctor.training.control.curriculum import CurriculumStage
from proctor.training.control.monitor import MonitorSettings
from proctor.training.control.swap_test import swap_test
from proctor.training.gradients import Diverged, MicroBatch, optimiser_step
from proctor.training.grpo.loss import ReferencePolicy, TrainingSample, accumulate
from proctor.training.grpo.settings import GRPOSettings

STAGE = "grpo"


class GRPOTrainer:
    """Trains a policy by GRPO."""

    def __init__(
        self,
        context: RunContext,
        settings: GRPOSettings,
        stages: Sequence[CurriculumStage] | None,
        monitor_settings: MonitorSettings | None,
    ) -> None:
        settings = _within_limits(context, settings)
        self.context = context
        self.settings = settings
        self.policy = context.task_and_policy.policy
        self.policy.temperature = settings.temperature
        self.is_in_words = isinstance(context.task_and_policy.actions, Replies)
        if (settings.top_k or settings.top_p or settings.min_p) and not self.is_in_words:
            raise InputError("grpo.top_k, top_p and min_p are for a language model")
        longest = (
            settings.objective.max_tokens or self.policy.max_tokens * context.task_and_policy.task.max_turns
        )
        self.objective = settings.objective.model_copy(update={"max_tokens": longest})
        self.micro_batch = MicroBatch(self.policy, settings.micro_batch, self.policy.micro_batch)
        self.reference = ReferencePolicy(self.policy) if self.objective.kl else None
        *betas, epsilon = settings.adam or (0.9, 0.999, 1e-8)
        self.optimiser = torch.optim.Adam(
            self.policy.parameters(), betas=(betas[0], betas[1]), eps=epsilon, fused=True
        )
        self.checkpoints = context.resume(STAGE, self.policy, self.optimiser)
        self.controller = Controller(context, self.checkpoints, stages, monitor_settings)

    def run(self) -> None:
        """Train for the recipe's steps, and leave the policy with the weights that validated best."""
        settings = self.settings
        controller = self.controller
        last_step = self.checkpoints.position.step
        status = ""
        levels = settings.validation_levels or self.context.levels
        if settings.validation_problems:
            self.checkpoints.rescore_if_code_changed(
                self.context.run.code_version, lambda: self._validate(levels)["reward"]
            )
        with progress(STAGE, settings.steps, max(0, last_step)) as advance:
            for step in range(last_step + 1, settings.steps + 1):
                if controller.journal.stopped_at is not None:
                    break
                # Step 0 only scores the starting policy, which stays the best unless training improves on it.
                metrics, groups = self.learn(step) if step else ({}, [])
                is_last = self.context.observer.after_step(step, metrics, groups) or step == settings.steps
                score = None
                saves = step % settings.checkpoint_every == 0 or self.context.observer.wants_checkpoint
                due = step % settings.validate_every == 0 or is_last
                if (due or controller.intervened) and settings.validation_problems:
                    held_out = self._validate(levels)
                    metrics |= {f"validation/{name}": value for name, value in held_out.items()}
                    score = held_out["reward"]
                    status = f"validation reward {held_out['reward']:.3f}"
                elif not settings.validation_problems:
                    score = step if due or saves or controller.intervened else None
                    status = f"reward {metrics['reward']:.3f}" if step else ""
                metrics |= controller.follow_curriculum(step, self._validate, due=due, finished=is_last)
                self.context.log.append(STAGE, step, metrics)
                controller.save(step, score, due=saves)
                advance(1 if step else 0, status)
                if is_last:
                    break
        self.checkpoints.load_best()
        if self.checkpoints.position.best_step == 0:
            note("warning: GRPO did not raise the validation reward, so the starting policy stays the best")

    def learn(self, step: int) -> tuple[dict[str, float], list[Group]]:
        """Take one step, and return its metrics and the groups that were first drawn."""
        self._announce(step)
        drawn = self._collect(step)
        # What is logged is the first draw, which no filter has biased.
        episodes = [episode for group in drawn for episode in group.episodes]
        scored = [
            replace(group, episodes=tuple(each for each in group.episodes if each.is_scored))
            for group in drawn
        ]
        scored = [group for group in scored if group.episodes] or drawn
        scores = mean_scores([episode for group in scored for episode in group.episodes])
        groups = drawn
        stats = {
            "flat_groups": fmean(group.is_flat for group in drawn),
            "group_variance": fmean(
                np.var([each.reward for each in group.episodes], ddof=min(1, len(group.episodes) - 1))
                for group in scored
            ),
            "entropy": -fmean(np.concatenate([turn.log_probs for each in episodes for turn in each.turns])),
            "tokens": fmean(episode.length for episode in episodes),
            "truncated": fmean(episode.truncated for episode in episodes),
        }
        if self.is_in_words:
            write_completions(self.context.run.path, step, drawn)
            stats["cut_off"] = fmean(any(turn.cut for turn in each.turns) for each in episodes)
            stats["unscored"] = fmean(not episode.is_scored for episode in episodes)
            stats |= swap_test(self.context, self._problems(step), drawn) if self.controller.monitor else {}
        if self.objective.dynamic_sampling:
            groups, stats["refills"] = self._refilled(step, drawn)
        try:
            stats |= self._update(step, groups) if groups else {}
        except Diverged:
            if not self.controller.survives_divergence:
                raise
            stats["diverged"] = 1.0
        self.controller.review(step, scored, scores, stats)
        return scores | stats, drawn

    def _announce(self, step: int) -> None:
        task = self.context.task_and_policy.task
        if isinstance(task, BatchedTask):
            epoch = (step - 1) * self.settings.groups / max(1, _listed_count(self.context))
            task.trainer_state = TrainerState(step - 1, self.settings.steps, epoch)
        self.context.observer.before_step(step)

    @span("playing")
    def _collect(self, step: int, *refill: int) -> list[Group]:
        groups = self.context.workers.map(
            partial(_collect_groups, self.settings), self._problems(step, *refill)
        )
        return [group.reweighted(self.controller.factors) for group in groups]

    def _problems(self, step: int, *refill: int) -> list[ProblemRef]:
        settings = self.settings
        curriculum = self.controller.curriculum
        step = curriculum.replayed_step(step) if curriculum else step
        stream = (self.context.seed, STAGE, step, *refill)
        offset = step - 1 + sum(refill) * settings.steps
        return sample_problems(
            "train", self.controller.levels, settings.groups, *stream, offset=offset * settings.groups
        )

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
            [
                [(each.reward if each.is_scored else math.nan, each.length) for each in group.episodes]
                for group in groups
            ],
            dtype=torch.float64,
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
            for update, minibatch in enumerate(minibatches, start=(step - 1) * settings.updates_a_step):
                if update == settings.updates:
                    break
                stats = self._accumulate(minibatch)
                self._set_rate(settings.rate(step, update) * self.controller.lr_scale)
                norm = optimiser_step(
                    self.policy, self.optimiser, settings.max_grad_norm, f"{STAGE}, step {step}"
                )
                updates.append({"grad_norm": norm, **stats})
        names = dict.fromkeys(name for update in updates for name in update)
        return {name: fmean(update.get(name, 0.0) for update in updates) for name in names}

    @torch.no_grad()
    def _set_rate(self, rate: float) -> None:
        """Set the learning rate for the next update, and decay the weight matrices at that rate."""
        self.optimiser.param_groups[0]["lr"] = rate
        if decay := self.settings.weight_decay:
            for parameter in self.policy.parameters():
                parameter.mul_(1 - rate * decay * (parameter.ndim > 1))

    def _accumulate(self, samples: Sequence[TrainingSample]) -> dict[str, float]:
        work = partial(accumulate, self.policy, self.objective, samples)
        passes = self.policy.passes_for([turn for each in samples for turn in each.episode.turns])
        usual = passes and math.ceil(len(samples) / passes)
        run = partial(self.micro_batch.run, work, len(samples), measure=torch.is_grad_enabled(), usual=usual)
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


def _within_limits(context: RunContext, settings: GRPOSettings) -> GRPOSettings:
    steps = [settings.steps]
    if settings.passes and (size := _listed_count(context)):
        steps.append(math.ceil(settings.passes * size / settings.groups))
    if settings.updates:
        steps.append(math.ceil(settings.updates / settings.updates_a_step))
    return settings.model_copy(update={"steps": min(steps)})


def _listed_count(context: RunContext) -> int:
    return sum(len(context.task_and_policy.task.listed(level, "train") or ()) for level in context.levels)


def _collect_groups(
    settings: GRPOSettings, task_and_policy: TaskAndPolicy, batch: Sequence[ProblemRef]
) -> list[Group]:
    task_and_policy.policy.temperature = settings.temperature
    task_and_policy.policy.truncation = settings.top_k, settings.top_p, settings.min_p
    return collect_rollouts(
        task_and_policy.task, task_and_policy.policy, batch, size=settings.group_size, sample=True
    )
