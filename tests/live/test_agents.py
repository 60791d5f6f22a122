import gymnasium as gym
import numpy as np
import pytest

import proctor
from proctor import Decider, InputError


class Shapes(gym.Env):
    """Only its spaces are used."""

    observation_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, actions):
        self.action_space = actions

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}


def agent(kind, actions=None):
    options = {
        "DQN": {"learning_starts": 32, "train_freq": 1, "target_update_interval": 25, "schedule_steps": 2000},
        "PPO": {"n_envs": 1, "n_steps": 64, "batch_size": 32},
        "A3C": {"n_envs": 2},
    }.get(kind, {"learning_starts": 32, "batch_size": 32})
    space = actions or gym.spaces.Discrete(2)
    return getattr(proctor, kind)(Shapes(space), seed=0, net_arch=[32], learning_rate=0.005, **options)


def episodes(decider, numbers):
    """Waiting pays nothing and unlocks 1; grabbing pays 0.3. The last step's reward comes first."""
    returns = []
    for number in numbers:
        first = decider.choose([0, 0], episode=number)
        second = decider.choose([1, float(first.action == "wait")], episode=number)
        paid = [0.3 * (first.action == "grab"), float(first.action == "wait")]
        decider.reward(second.id, paid[1])
        decider.reward(first.id, paid[0], done=False)
        returns.append(sum(paid))
    return returns


@pytest.mark.parametrize("kind", ["DQN", "PPO", "A3C"])
def test_an_agent_learns_to_wait_for_a_later_reward(tmp_path, kind):
    decider = Decider(tmp_path / "s.db", ["grab", "wait"], learner=agent(kind), seed=0)
    assert np.mean(episodes(decider, range(400))[-50:]) > 0.9


@pytest.mark.parametrize("kind", ["DQN", "PPO"])
def test_a_restart_restores_an_agent_and_its_exploration(tmp_path, kind):
    def run(name, parts):
        for numbers in parts:
            decider = Decider(tmp_path / name, ["grab", "wait"], learner=agent(kind), seed=0)
            episodes(decider, numbers)
            numbers.start or decider.close()
        return decider.choose([0, 0]).propensity, decider._replica.learner.agent.updates

    assert run("whole", [range(70)]) == run("parts", [range(25), range(25, 50), range(50, 70)])


@pytest.mark.parametrize("kind", ["PPO", "SAC", "TD3"])
def test_an_agent_learns_a_continuous_choice(tmp_path, kind):
    decider, amounts = (
        Decider(tmp_path / "s.db", learner=agent(kind, gym.spaces.Box(0, 10, (1,))), seed=0),
        [],
    )
    for _ in range(450):
        decision = decider.choose([0, 0])
        decider.reward(decision.id, -abs(decision.action[0] - 8))
        amounts.append(decision.action[0])
        assert decision.propensity > 0
    assert np.mean(amounts[-50:]) == pytest.approx(8, abs=1)


def test_a_run_is_a_warm_start_and_another_kind_of_learner_is_refused(tmp_path):
    episodes(
        Decider(tmp_path / "first.db", ["grab", "wait"], learner=(taught := agent("PPO")), seed=0), range(200)
    )
    taught.save(tmp_path / "run")
    decider = Decider(tmp_path / "s.db", ["grab", "wait"], learner=tmp_path / "run", seed=0)
    assert np.mean(episodes(decider, range(20))) > 0.85
    assert decider.choose([0, 0], allowed=["grab"]).action == "grab"
    with pytest.raises(InputError, match="'ppo', not 'bandit'"):
        Decider(tmp_path / "s.db", learner="linucb")
    assert Decider(tmp_path / "s.db").choose([0, 0]).fallback is None
