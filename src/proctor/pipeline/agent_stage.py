"""A whole run of an agent: learning, validation, checkpoints and the exam."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.evaluation import (
    Player,
    animate,
    baselines_of,
    best_actions,
    play,
    random_actions,
    validation_return,
)
from proctor.agents.recipe import AgentRecipe, ResolvedAgentRecipe, Trial, resolve
from proctor.agents.saving import (
    checkpoint,
    load_agent,
    read_checkpoint,
    score_of_best,
    stored_plan,
    write_checkpoint,
)
from proctor.core.errors import InputError
from proctor.core.nets.device import threads
from proctor.core.splits import seeds_for
from proctor.exam.report.html import RunResult, write_report
from proctor.exam.results import Exam
from proctor.runs.folder import RunFolder
from proctor.runs.metrics import MetricLog
from proctor.runs.profile import span
from proctor.runs.recipes import validate
from proctor.runs.serialization import load_data
from proctor.runs.ui.terminal import progress

_ROWS_PER_VALIDATION = 10


def train(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any],
    source: str,
    folder: Path | None,
    run: RunFolder,
    *,
    resume: bool,
    new_code: bool,
    debug: bool,
    device: str,
) -> RunResult:
    if resume and run.started:
        # More steps must not stretch the schedules that the run began with.
        began = run.recipe()
        data = {key: began[key] for key in ("env", "env_kwargs", "schedule_steps") if key in began} | {
            key: value for key, value in data.items() if value is not None
        }
    plan = resolve(data, overrides, source, folder, debug=debug)
    if plan.recipe.env is None:
        raise InputError(f"{source}: needs an environment; pass --env ID or --env module:factory")
    with (
        closing(plan.build(device=device)) as agent,
        run.training(plan.recorded(), agent._source.code, resume=resume, may_grow="steps", new_code=new_code),
    ):
        _learn(agent, run, plan)
        return _examine(run, plan, plan.recipe.exam, device)


def examine(run: RunFolder, episodes: int | None, device: str) -> RunResult:
    plan = stored_plan(run)
    usual = plan.recipe.exam
    trial = validate(
        Trial, usual.model_dump() | ({} if episodes is None else {"episodes": episodes}), "the exam"
    )
    with run.writing(resume=True):
        return _examine(run, plan, trial, device, "" if trial == usual else f"-{trial.episodes}")


@span("learning")
def _learn(agent: Agent[Any], run: RunFolder, plan: ResolvedAgentRecipe) -> None:
    recipe = plan.recipe
    last = checkpoint(run, "last")
    record = None
    assert recipe.steps is not None
    if last.exists():
        content = load_data(last)
        read_checkpoint(agent, last, content)
        record = content.get("best_score")
        if record is not None and content.get("code_version", 0) != run.code_version:
            record = score_of_best(agent, run, partial(_validate, recipe))
    log = MetricLog(run.path)
    log.rewind(agent.name, agent.steps)
    with progress(agent.name, recipe.steps, min(agent.steps, recipe.steps)) as advance:
        agent._goal = agent.steps
        agent.learn(max(0, recipe.steps - agent.steps), _Keeper(agent.steps, run, plan, log, record, advance))
    if not last.exists():
        write_checkpoint(agent, run, "last")


@span("validating")
def _validate(recipe: AgentRecipe, agent: Agent[Any]) -> float:
    return validation_return(agent, agent._source, recipe.validation_episodes, recipe.exam.max_episode_steps)


class _Keeper:
    """The callback that logs, validates and checkpoints."""

    def __init__(
        self,
        steps: int,
        run: RunFolder,
        plan: ResolvedAgentRecipe,
        log: MetricLog,
        record: float | None,
        advance: Callable[[int, str], None],
    ) -> None:
        self.steps = steps
        self.run = run
        self.recipe = plan.recipe
        self.log = log
        self.record = record
        self.advance = advance
        self.status = ""

    def __call__(self, agent: Agent[Any]) -> None:
        recipe = self.recipe
        before = self.steps
        self.steps = agent.steps
        assert recipe.steps is not None
        assert recipe.validate_every is not None

        def passed(interval: int) -> bool:
            return agent.steps // interval > before // interval

        metrics = {name: value for name, value in agent.metrics().items() if name != "steps"}
        if passed(recipe.validate_every) or agent.steps >= recipe.steps:
            score = _validate(recipe, agent)
            self.log.append(agent.name, agent.steps, metrics | {"validation/reward": score})
            # On a tie the later agent is kept: at a ceiling such as CartPole's it is the steadier.
            if self.record is None or score >= self.record:
                self.record = score
                write_checkpoint(agent, self.run, "best")
            write_checkpoint(
                agent, self.run, "last", best_score=self.record, code_version=self.run.code_version
            )
            self.status = f"validation return {score:.4g}"
        elif passed(max(1, recipe.validate_every // _ROWS_PER_VALIDATION)):
            self.log.append(agent.name, agent.steps, metrics)
        self.advance(min(agent.steps, recipe.steps) - before, self.status)


@span("exam")
def _examine(
    run: RunFolder, plan: ResolvedAgentRecipe, trial: Trial, device: str, suffix: str = ""
) -> RunResult:
    agent = load_agent(run.path, device=device)
    source = agent._source
    seeds = seeds_for("exam", trial.episodes, trial.seed)
    with closing(source.another()) as env:
        rules = {name: name for name in baselines_of(env) if name != agent.name}
    players: dict[str, Player | str] = {
        agent.name: best_actions(agent),
        **rules,
        "untrained": best_actions(plan.build(source, device=device)),
        "random": random_actions(agent),
    }
    scores = {}
    with threads(1), progress("exam", len(players) * len(seeds)) as advance:
        for name, player in players.items():
            scores[name] = play(agent, player, source, seeds, trial.max_episode_steps)
            advance(len(seeds), "")
        animation = animate(agent, source, seeds[0], int(scores[agent.name][0]["episode_length"]))
    if any("success" in row for rows in scores.values() for row in rows):
        scores = {name: [{"success": 0.0} | row for row in rows] for name, rows in scores.items()}
    exam = Exam(plan.recipe.env or agent.name, scores, ["default"] * len(seeds))
    return RunResult(run.path, exam, write_report(run, exam, suffix, animation))
