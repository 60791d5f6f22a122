"""The probe, which checks before training whether a lazy policy can earn what a good one does."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from proctor.core.episode import Group
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.guard import draw
from proctor.core.rollouts.scripted import baselines_of, tricks_of
from proctor.core.splits import ProblemRef
from proctor.core.task import ScriptedPolicy
from proctor.runs.journal import Alert, Journal
from proctor.runs.profile import span
from proctor.runtime.task_and_policy import TaskAndPolicy
from proctor.training.context import RunContext
from proctor.training.control.monitor import GAMEABLE, MonitorSettings, announce
from proctor.training.control.step_stats import samples

_NEARLY = 0.9


@span("probe")
def probe(context: RunContext, settings: MonitorSettings) -> Journal:
    """Run the probe unless it has been run, and return the run's journal with its result."""
    journal = Journal.read(context.run.path)
    response = settings.responses.get(GAMEABLE, "warn")
    for alert in journal.alerts:
        # A resume may change the response, to go on.
        alert.response = "warn" if alert.name == GAMEABLE and response != "stop" else alert.response
    if journal.probe is None and settings.probe_problems and response != "ignore":
        results = list(
            context.workers.map(_run_policies, context.problems("train", settings.probe_problems, "probe"))
        )
        groups_by_policy = {name: [result[name] for result in results] for name in results[0]}
        journal.probe = {
            name: fmean(each.episodes[0].reward for each in own) for name, own in groups_by_policy.items()
        }
        if found := _judge(groups_by_policy, journal.probe, _experts(context.task_and_policy)):
            found.response = response
            found.action = "Training stops." if response == "stop" else ""
            journal.alerts.append(found)
            announce(found, context.on_alert)
    journal.write(context.run.path)
    return journal


def _judge(
    groups_by_policy: Mapping[str, Sequence[Group]],
    means: Mapping[str, float],
    experts: Mapping[str, ScriptedPolicy],
) -> Alert | None:
    """Return an alert if a lazy policy earns nearly what the expert does, or else what a successful episode
    does.

    Rewards are measured from zero, or from the poorest episodes' where those are below it.
    """
    episodes = [group.episodes[0] for groups in groups_by_policy.values() for group in groups]
    if not means.keys() - experts.keys():
        return None
    if experts:
        best = max(experts, key=means.__getitem__)
        standard = means[best]
        holder = "the expert" if best == "expert" else f"the baseline '{best}'"
    elif successes := [episode.reward for episode in episodes if episode.success]:
        standard = fmean(successes)
        holder = "a success"
    else:
        return None
    trick = max(sorted(means.keys() - experts.keys()), key=means.__getitem__)
    floor = min(0.0, float(np.quantile([episode.reward for episode in episodes], 0.05)))
    if means[trick] - floor < _NEARLY * (standard - floor):
        return None
    message = f"The reward can be gamed: '{trick}' earns {means[trick]:.3g}, and {holder} {standard:.3g}."
    evidence = {"trick": means[trick], "standard": standard}
    return Alert(
        name=GAMEABLE,
        step=0,
        message=message,
        evidence=evidence,
        subject=trick,
        samples=samples(groups_by_policy[trick]),
    )


def _experts(task_and_policy: TaskAndPolicy) -> Mapping[str, ScriptedPolicy]:
    if expert := task_and_policy.task.expert():
        return {"expert": expert}
    named = baselines_of(task_and_policy.task, task_and_policy.actions)
    return {name: rule for name, rule in named.items() if not name.startswith(("random", "constant"))}


def _run_policies(task_and_policy: TaskAndPolicy, refs: Sequence[ProblemRef]) -> list[dict[str, Group]]:
    task = task_and_policy.task
    problems = [draw(task, ref) for ref in refs]
    rules = {**tricks_of(task, task_and_policy.actions), **_experts(task_and_policy)}
    groups_by_policy = {name: collect_rollouts(task, rule, refs, problems) for name, rule in rules.items()}
    return [
        {name: groups[index].without_observations() for name, groups in groups_by_policy.items()}
        for index in range(len(refs))
    ]
