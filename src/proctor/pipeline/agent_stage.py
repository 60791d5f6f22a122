"""The stage of a run in which an agent learns: its log, validation, curriculum, monitor and checkpoints."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.envs.task_env import TrainingMix
from proctor.agents.nets.flat_adam import Target
from proctor.agents.recipe import AgentRecipe
from proctor.agents.saving import STAGE, AgentState
from proctor.core.rollouts.collect import mean_scores
from proctor.core.splits import LevelMix
from proctor.runs.checkpoints import Checkpoints
from proctor.runs.ui.terminal import note, progress
from proctor.training.context import RunContext
from proctor.training.control.controller import Controller
from proctor.training.control.curriculum import CurriculumStage
from proctor.training.control.monitor import MonitorSettings

_ROWS_PER_VALIDATION = 10


class AgentTrainer:
    """Runs `agent.learn` under a recipe. The monitor looks at the training episodes between two rows of the
    log."""

    def __init__(
        self,
        context: RunContext,
        agent: Agent[Any],
        recipe: AgentRecipe,
        curriculum: Sequence[CurriculumStage] | None,
        monitor_settings: MonitorSettings | None,
    ) -> None:
        assert recipe.steps is not None
        assert recipe.validate_every is not None
        self.context = context
        self.agent = agent
        self.steps = recipe.steps
        self.validate_every = recipe.validate_every
        self.validation_episodes = recipe.validation_episodes
        self.checkpoints = Checkpoints(context.run.checkpoints(STAGE), AgentState(agent))
        self.checkpoints.resume()
        context.log.rewind(agent.name, self.checkpoints.position.step)
        self.controller = Controller(context, self.checkpoints, curriculum, monitor_settings)
        self.seen = agent.steps
        """The step at which the last callback ran."""
        self.status = ""

    def run(self, *, is_pretrained: bool) -> None:
        """Learn to the recipe's last step. Pretrained weights stay the best unless learning improves on
        them."""
        agent = self.agent
        agent.networks.train()
        self.checkpoints.rescore_if_code_changed(
            self.context.run.code_version, lambda: self._validate(self.context.levels)["reward"]
        )
        if self.checkpoints.position.step < 0:
            for network in agent.networks.values() if is_pretrained else ():
                if isinstance(network, Target):
                    network.polyak_update(1.0)
            self._log_and_save({}, validating=is_pretrained, due=self.steps == 0)
        self._follow_controller()
        with progress(agent.name, self.steps, min(agent.steps, self.steps)) as advance:
            while agent.steps < self.steps and self.controller.journal.stopped_at is None:
                agent._goal = agent.steps
                agent.learn(
                    self.steps - agent.steps, lambda agent: self._after_iteration(advance), progress_bar=False
                )
        if is_pretrained and self.steps and self.checkpoints.position.best_step == 0:
            name = agent.name.upper()
            note(
                f"warning: {name} did not raise the validation reward, so the starting policy stays the best"
            )

    def _after_iteration(self, advance: Callable[[int, str], None]) -> bool:
        """Log, validate and save when it is time. Return False if `learn` must begin anew or stop."""
        agent = self.agent
        before = self.seen
        self.seen = agent.steps
        advance(min(agent.steps, self.steps) - before, self.status)

        def passed(interval: int) -> bool:
            return agent.steps // interval > before // interval

        validating = passed(self.validate_every) or agent.steps >= self.steps
        if not (validating or passed(max(1, self.validate_every // _ROWS_PER_VALIDATION))):
            return True
        metrics = {name: value for name, value in agent.metrics().items() if name != "steps"}
        groups = list(agent._records)
        agent._records.clear()
        if groups:
            scores = mean_scores([group.episodes[0] for group in groups])
            figures: dict[str, float] = {
                name: metrics[name] for name in ("entropy", "grad_norm") if name in metrics
            }
            self.controller.review(agent.steps, groups, scores, figures)
            metrics |= scores
        changed = self._log_and_save(metrics, validating=validating or self.controller.intervened)
        return not changed and self.controller.journal.stopped_at is None

    def _log_and_save(self, metrics: dict[str, float], *, validating: bool, due: bool = False) -> bool:
        """Return whether the curriculum or the monitor has changed the training."""
        step = self.agent.steps
        score = None
        if validating:
            held_out = self._validate(self.context.levels)
            metrics |= {f"validation/{name}": value for name, value in held_out.items()}
            score = held_out["reward"]
            self.status = f"validation reward {score:.4g}"
        metrics |= self.controller.follow_curriculum(
            step, self._validate, due=validating, finished=step >= self.steps
        )
        if metrics:
            self.context.log.append(self.agent.name, step, metrics)
        if changed := self._follow_controller():
            # A resume can replay only those episodes that began under the present mix.
            self.agent.close()
        self.controller.save(step, score, due=due)
        return changed

    def _follow_controller(self) -> bool:
        """Give the agent the controller's levels, reward factors and learning rate. Say whether any has
        changed."""
        mix = self.agent._source.mix
        wanted = TrainingMix(self.controller.levels, dict(self.controller.factors))
        if mix is None or (mix, self.agent._lr_scale) == (wanted, self.controller.lr_scale):
            return False
        mix.levels = wanted.levels
        mix.factors = wanted.factors
        self.agent._lr_scale = self.controller.lr_scale
        return True

    def _validate(self, levels: LevelMix) -> Mapping[str, float]:
        return self.context.validate(levels, self.validation_episodes, self.controller.factors)
