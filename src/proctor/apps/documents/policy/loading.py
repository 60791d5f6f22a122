"""The shipped DQN, one from a run, or a rule."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from proctor import InputError
from proctor.apps.documents.policy.page_episode import ACTIONS, RULES, Policy, Progress
from proctor.extend import did_you_mean

if TYPE_CHECKING:
    from proctor import Agent

WEIGHTS = Path(__file__).parent.with_name("weights") / "dqn.safetensors"


def find_policy(name: str | Path) -> Policy:
    return RULES[str(name)] if name in RULES else greedy(find_agent(name))


def greedy(agent: "Agent[Any]") -> Policy:
    def choose(progress: Progress) -> str:
        return ACTIONS[int(agent.act(progress.observation(), action_mask=progress.mask()))]

    return choose


def find_agent(name: str | Path) -> "Agent[Any]":
    if name != "shipped" and not Path(name).is_dir():
        raise InputError(
            f"there is no policy or run '{name}'; {did_you_mean(str(name), ['shipped', *RULES])}"
        )
    import proctor
    from proctor.apps.documents.env import PageEnv
    from proctor.runs.weights import load_weights

    agent: Agent[Any]
    if name == "shipped":
        agent = proctor.DQN(PageEnv, seed=0, device="cpu", buffer_size=1)
        load_weights(WEIGHTS, agent.networks)
    else:
        agent = proctor.load(name, PageEnv, device="cpu")
    return agent
