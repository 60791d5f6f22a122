"""Following a run as transformers' Trainer does: its state, its callbacks, and when to log, evaluate or
save."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from transformers import TrainerControl, TrainerState

from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.core.task import BatchedTask
from proctor.runs.journal import Journal
from proctor.runs.ui.terminal import note
from proctor.training.context import Observer, RunContext
from proctor.training.control.monitor import MonitorSettings
from proctor.training.control.probe import probe
from proctor.training.grpo.settings import GRPOSettings
from proctor.trl.translation import logs_of

if TYPE_CHECKING:
    from proctor.trl.trainer import GRPOTrainer

_STATE = "trainer_state.json"


class Reporter(Observer):
    def __init__(self, trainer: "GRPOTrainer", settings: GRPOSettings, prompts: int) -> None:
        self.trainer = trainer
        self.args = trainer.args
        self.settings = settings
        self.updates_an_epoch = max(1, prompts // settings.groups) * settings.updates_a_step
        self.losses: list[float] = []
        self._unlogged: dict[str, list[float]] = defaultdict(list)
        self._has_begun = False

    def before_training(self, context: RunContext) -> None:
        self.context = context
        trainer = self.trainer
        trainer.keep_inputs(context.run.path)
        path = context.run.path / _STATE
        trainer.state = TrainerState.load_from_json(str(path)) if path.exists() else TrainerState()
        trainer.state.max_steps = self.settings.updates or 0
        trainer.state.is_world_process_zero = trainer.state.is_local_process_zero = not distributed.WORLD.rank
        trainer.state.epoch = trainer.state.epoch or 0.0
        trainer.control = TrainerControl()
        self._share_state()
        try:
            if self.args.monitor:
                probe(context, MonitorSettings())
        except InputError as error:
            # TRL never gives a reward function such replies, so it need not take them.
            note(f"warning: the probe is left out, since {error}")
            Journal(probe={}).write(context.run.path)
        trainer.call_event("on_train_begin")

    def before_step(self, step: int) -> None:
        state = self.trainer.state
        state.global_step = (step - 1) * self.settings.updates_a_step
        if not self._has_begun:
            # A resumed run does again what came after its last checkpoint.
            state.log_history = [
                each
                for each in state.log_history
                if each["step"] <= state.global_step and "train_loss" not in each
            ]
            self._has_begun = True
        self._share_state()
        if state.global_step % self.updates_an_epoch == 0:
            self.trainer.call_event("on_epoch_begin")
        self.trainer.call_event("on_step_begin")

    def after_step(self, step: int, metrics: Mapping[str, float], groups: Sequence[Group]) -> bool:
        trainer = self.trainer
        args = self.args
        state = trainer.state
        if not step:
            if args.eval_on_start:
                trainer.evaluate()
            return False
        before = state.global_step
        state.global_step = min(step * self.settings.updates_a_step, state.max_steps)
        state.epoch = state.global_step / self.updates_an_epoch
        self.losses.append(metrics.get("loss", 0.0))
        for name, value in logs_of(metrics, groups, trainer.weights).items():
            self._unlogged[name].append(value)
        control = trainer.control
        control.should_log = self._is_due(before, args.logging_strategy, args.logging_steps)
        control.should_log |= args.logging_first_step and step == 1
        control.should_evaluate = self._is_due(
            before, args.eval_strategy, args.eval_steps or args.logging_steps
        )
        control.should_save = self._is_due(before, args.save_strategy, args.save_steps)
        trainer.call_event("on_step_end")
        if trainer.control.should_log:
            self._log(step, groups)
        if trainer.control.should_evaluate:
            trainer.evaluate()
        if self._is_due(before, "epoch", 0):
            trainer.call_event("on_epoch_end")
        is_last = trainer.control.should_training_stop or state.global_step == state.max_steps
        self.wants_checkpoint = trainer.control.should_save or (is_last and args.save_strategy != "no")
        if self.wants_checkpoint:
            trainer.save_checkpoint(self.context.run.path)
        if self.wants_checkpoint or step % self.settings.checkpoint_every == 0:
            trainer.save_state(self.context.run.path)
        return bool(trainer.control.should_training_stop)

    def _share_state(self) -> None:
        task = self.context.task_and_policy.task
        assert isinstance(task, BatchedTask)
        task.trainer_state = self.trainer.state

    def _is_due(self, before: int, strategy: str, interval: float) -> bool:
        state = self.trainer.state
        every = math.ceil(interval * state.max_steps) if interval < 1 else interval
        every = self.updates_an_epoch if strategy == "epoch" else every
        return strategy != "no" and bool(every) and state.global_step // every > before // every

    def _log(self, step: int, groups: Sequence[Group]) -> None:
        logs: dict[str, Any] = {
            name: fmean([value for value in values if not math.isnan(value)] or [math.nan])
            for name, values in self._unlogged.items()
        }
        self._unlogged.clear()
        self.trainer.log(
            logs | {"learning_rate": self.settings.rate(step, self.trainer.state.global_step - 1)}
        )
        episodes = [episode for group in groups for episode in group.episodes]
        for episode in episodes[: self.args.num_completions_to_print] if self.args.log_completions else ():
            note(f"reward {episode.reward:.3g}: {episode.turns[-1].note!r}")
