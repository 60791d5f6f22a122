from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import proctor
from proctor import A3C, DDPG, DQN, PPO, PQN, SAC, TD3, KeepBest, Options, RecurrentPPO
from proctor.agents.algorithms.replay_buffer import Priorities
from proctor.agents.curves import Curves
from proctor.agents.nets.cuda_graph import MAX_GRAPHS, CudaGraphUpdate
from proctor.agents.registry import AGENTS
from proctor.agents.settings import preset_for, presets
from proctor.ops.squashing import squashed_sample
from tests.agents.worlds import Counter, Guess, small, world_for

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize(("kind", "goal"), [(PPO, 475), (DQN, 475), (SAC, -250), (DDPG, -250), (TD3, -250)])
def test_a_preset_solves_its_environment(kind, goal, device):
    agent, keeper = kind(world_for(kind), seed=0, device=device), KeepBest(every=2000, stop_at=goal)
    agent.learn(agent.settings.schedule_steps, keeper)
    assert keeper.history[-1][1] >= goal


def test_a3c_learns_in_its_workers():
    keeper = KeepBest(every=5000, stop_at=200)
    A3C("CartPole-v1", seed=0).learn(200_000, keeper)
    assert keeper.best >= 200


@pytest.mark.slow
def test_options_reach_the_far_room_and_both_levels_learn():
    agent = Options("examples.rooms:Rooms", seed=0, device="cpu", schedule_steps=400_000)
    before = {name: each.clone() for name, each in agent.networks.named_parameters()}
    agent.learn(400_000, lambda agent: agent.episodes < 100 or agent.metrics()["reward"] < 0.5)
    assert agent.metrics()["reward"] >= 0.5
    assert not any(torch.equal(before[name], each) for name, each in agent.networks.named_parameters())


class Recall(Counter):
    """Shows a sign at the first step only, and pays for naming it at the fifth."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def observe(self):
        self.sign = self.sign if self.count else int(self.np_random.integers(2))
        return np.float32([0 if self.count else 2 * self.sign - 1])

    def step(self, action):
        observation, _, over, _, info = super().step(action)
        return observation, float(over and action == self.sign), over, False, info


def test_recurrent_ppo_remembers_what_ppo_cannot_and_predict_carries_its_state():
    settings = {"n_envs": 8, "n_steps": 16, "batch_size": 64}
    agent, forgetful = (
        small(kind, lambda: Recall(5, "terminated"), **settings).learn(
            4000, lambda agent: agent.metrics()["reward"] < 0.97
        )
        for kind in (RecurrentPPO, PPO)
    )
    assert agent.metrics()["reward"] > 0.9 and forgetful.metrics()["reward"] < 0.7
    actions, state = agent.predict(np.float32([[-1], [1]]), deterministic=True)
    for _ in range(4):
        actions, state = agent.predict(np.zeros((2, 1)), state, deterministic=True)
    assert actions.tolist() == [0, 1]


def test_recurrent_updates_begin_at_the_policy_that_acted():
    agent = small(
        RecurrentPPO,
        gym.make_vec("CartPole-v1", 4, "vector_entry_point"),
        n_envs=4,
        sequence_length=5,
        learning_rate=1e-12,
    )
    with torch.no_grad():
        agent.networks["policy"].actor.weight1.mul_(300)
    assert abs(agent.learn(256).metrics()["approx_kl"]) < 1e-6


def test_pqn_learns():
    agent = small(PQN, Guess, n_envs=2, rollout_size=32).learn(600)
    assert [agent.act(bit) for bit in (0, 1)] == [0, 1]


def test_a_preset_holds_whole_or_not_at_all_however_the_environment_is_given():
    tuned, plain = DQN("CartPole-v1").settings, DQN("CartPole-v1", preset=False).settings
    assert tuned != plain
    assert DQN(gym.make("CartPole-v1")).settings == DQN(lambda: gym.make("CartPole-v1")).settings == tuned
    assert DQN("CartPole-v1", gamma=0.9).settings == plain.model_copy(update={"gamma": 0.9})
    assert DQN("CartPole-v1", gamma=0.9, preset=True).settings == tuned.model_copy(update={"gamma": 0.9})
    by_id, by_object = PPO("CartPole-v1"), PPO(gym.make("CartPole-v1"))
    assert by_id.settings.model_dump(exclude={"n_envs"}) == by_object.settings.model_dump(exclude={"n_envs"})
    assert by_id.learn(1).steps == by_object.learn(1).steps


def test_learn_keeps_its_curves_and_shows_a_bar_only_on_a_terminal(tmp_path, capsys, monkeypatch):
    agent = small(DQN, Counter).learn(400)
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    agent.learn(200).save(tmp_path)
    assert "200/200" in capsys.readouterr().err
    assert agent.curves["steps"].tolist() == [200, 400, 600] and agent.curves["reward"].tolist() == [3, 3, 3]
    assert (tmp_path / "curves.csv").read_text().splitlines()[3].startswith("600,3,")


def test_curves_stay_bounded_and_cover_the_whole_run():
    curves = Curves()
    for steps in range(1024, 10**7, 1024):
        curves.offer(steps, partial(dict, steps=steps))
    steps = curves.columns()["steps"]
    assert 400 < len(steps) <= 1000 and np.diff([0, *steps, 10**7]).max() < 50_000


def test_explained_variance_rises_and_metrics_are_plain_floats():
    seen = []
    PPO("Pendulum-v1", seed=0, preset=False, gamma=0.9).learn(
        20_000, lambda agent: seen.append(agent.metrics())
    )
    assert seen[0]["explained_variance"] < 0.3 and seen[-1]["explained_variance"] > 0.8
    assert {"policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction"} < seen[-1].keys()
    assert {type(value) for value in seen[-1].values()} == {float}


def test_sacs_temperature_steers_its_entropy_to_the_target():
    agent = small(SAC, "Pendulum-v1", target_entropy=-0.5, initial_ent_coef=0.1, gamma=0.5).learn(1500)
    assert agent.metrics()["entropy"] == pytest.approx(-0.5, abs=0.3)


def test_a_callback_stops_learning_and_the_next_call_counts_from_there():
    agent = small(PPO, "CartPole-v1").learn(10_000, lambda agent: agent.steps < 128)
    assert (agent.steps, agent.learn(64).steps) == (128, 192)


def test_every_preset_is_valid():
    for name, kind in AGENTS.items():
        for env in presets().get(name, ()):
            latest = f"{env}-v{gym.envs.registration.find_highest_version(None, env)}"
            assert kind(latest).settings.schedule_steps == preset_for(name, latest)["schedule_steps"]


def test_the_squashed_likelihood_matches_torchs():
    mean, log_std, noise = torch.randn(3, 50, 2, generator=torch.Generator().manual_seed(0)).double() / 2
    actions, log_probs = squashed_sample(mean, log_std, noise)
    expected = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform()).log_prob(actions)
    torch.testing.assert_close(log_probs, expected.sum(dim=1))


def test_places_are_drawn_in_proportion_to_their_priority():
    priorities = Priorities(100)
    priorities.set(np.array([3, 50, 99]), np.array([1.0, 2.0, 5.0]))
    places, weights = priorities.draw(np.random.default_rng(0), 20_000, beta=1.0)
    assert dict(zip(places.tolist(), weights.tolist(), strict=True)) == pytest.approx(
        {3: 1, 50: 0.5, 99: 0.2}
    )
    assert np.bincount(places)[[3, 50, 99]] / 20_000 == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.01)


@pytest.mark.parametrize(("double", "target"), [(True, 1 + 0.5 * 3), (False, 1 + 0.5 * 7)])
def test_double_dqn_values_the_online_networks_choice_with_the_target_network(double, target):
    agent = DQN("CartPole-v1", preset=False, device="cpu", net_arch=(), double=double)
    for network, values in ((agent.networks["q"], [2, 1]), (agent.networks["target"].network, [3, 7])):
        network.layers.bias0.data[:] = torch.tensor(values)
    rows, one = torch.zeros(1, 4), torch.ones(1)
    _, errors = agent._update(rows, torch.zeros(1, 1), one, one / 2, rows)
    assert errors.item() == 2 - target


@needs_cuda
@pytest.mark.parametrize("kind", [PPO, SAC, TD3, DQN, Options])
def test_cuda_graphs_change_no_result_and_a_cpu_loads_it(kind, tmp_path):
    plain, graphed = (
        small(kind, world_for(kind), device="cuda", cuda_graphs=on).learn(128) for on in (False, True)
    )
    graphed.save(tmp_path)
    loaded = proctor.load(tmp_path, device="cpu").networks.state_dict()
    torch.testing.assert_close(loaded, plain.networks.state_dict(), check_device=False, atol=1e-3, rtol=1e-3)


@needs_cuda
def test_a_network_that_is_already_on_the_gpu_is_accepted():
    assert (
        small(PPO, "CartPole-v1", device="cuda", network=torch.nn.Linear(4, 8).cuda()).learn(64).steps == 64
    )


@needs_cuda
def test_only_so_many_cuda_graphs_are_recorded():
    update = CudaGraphUpdate(lambda values: [values + 1], torch.device("cuda"), enabled=True)
    for size in [*range(1, 20)] * 5:
        assert update(torch.zeros(size))[0].sum() == size
    assert len(update._graphs) == MAX_GRAPHS
