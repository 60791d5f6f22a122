import inspect
import io
import subprocess
import sys
import zipfile
from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import stable_baselines3 as theirs
import torch
from gymnasium import spaces
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from proctor import InputError, sb3
from tests.agents.worlds import Counter, Guess, Still

NAMES = ["PPO", "DQN", "SAC", "TD3", "DDPG"]


def quick(name, env=None, library=sb3, policy="MlpPolicy", **given):
    own = (
        {"n_steps": 32, "n_epochs": 2}
        if name.endswith("PPO")
        else {"learning_starts": 20, "buffer_size": 1000}
    )
    env = env or ("CartPole-v1" if name in ("PPO", "DQN", "RecurrentPPO") else "Pendulum-v1")
    usual = {"seed": 0, "device": "cpu", "batch_size": 16, "policy_kwargs": {"net_arch": [16]}}
    return getattr(library, name)(policy, env, **usual | own | given)


class Recorder(callbacks.BaseCallback):
    def __init__(self):
        super().__init__()
        self.events = []

    def _on_step(self):
        seen = self.locals
        ends = [
            (each["TimeLimit.truncated"], each["terminal_observation"].tolist(), each["episode"]["r"])
            for each in seen["infos"]
            if "episode" in each
        ]
        self.events.append(
            (
                self.num_timesteps,
                seen["new_obs"].tolist(),
                seen["dones"].tolist(),
                seen["rewards"].tolist(),
                ends,
            )
        )
        return True

    def _on_rollout_end(self):
        self.events.append("rollout")

    def _on_training_end(self):
        self.events.append(("end", self.model.num_timesteps, len(self.model.ep_info_buffer)))


@pytest.mark.parametrize("name", NAMES)
def test_the_signature_and_defaults_are_stable_baselines3s(name):
    for method in ("__init__", "learn", "predict", "load", "save"):
        ours, its = (
            inspect.signature(getattr(getattr(each, name), method)).parameters for each in (sb3, theirs)
        )
        assert list(ours) == list(its)
        assert method == "learn" or [each.default for each in ours.values()] == [
            each.default for each in its.values()
        ]


@pytest.mark.parametrize(
    ("name", "wrap", "own"),
    [
        ("PPO", None, {}),
        ("PPO", partial(VecFrameStack, n_stack=2), {}),
        ("DQN", None, {}),
        ("TD3", None, {"train_freq": (2, "episode")}),
    ],
)
def test_a_callback_sees_what_it_sees_in_stable_baselines3(name, wrap, own):
    def events(library):
        actions = spaces.Box(-1, 1, (1,)) if name == "TD3" else None
        env = make_vec_env(lambda: Counter(action_space=actions), 1 if name == "TD3" else 2)
        model, recorder = quick(name, wrap(env) if wrap else env, library, **own), Recorder()
        model.learn(70, recorder).learn(10, recorder, reset_num_timesteps=False).learn(10, recorder)
        return recorder.events

    assert events(sb3) == events(theirs)


def test_ppo_learns_and_its_callbacks_keep_files_that_load(tmp_path):
    stop = callbacks.StopTrainingOnRewardThreshold(200)
    keep = callbacks.EvalCallback(
        make_vec_env("CartPole-v1", seed=1), stop, eval_freq=512, best_model_save_path=tmp_path, verbose=0
    )
    model = sb3.PPO(
        "MlpPolicy", make_vec_env("CartPole-v1", 4), n_steps=256, seed=0, tensorboard_log=tmp_path / "log"
    )
    model.learn(50_000, [keep, callbacks.CheckpointCallback(512, tmp_path)])
    assert keep.best_mean_reward >= 200 and model.num_timesteps < 50_000
    assert sb3.PPO.load(tmp_path / "rl_model_2048_steps").num_timesteps == 2048
    assert (
        evaluate_policy(sb3.PPO.load(tmp_path / "best_model.zip"), make_vec_env("CartPole-v1", seed=2), 3)[0]
        > 100
    )
    tags = EventAccumulator(str(tmp_path / "log" / "PPO_1")).Reload().Tags()["scalars"]
    assert {"rollout/ep_rew_mean", "eval/mean_reward", "train/value_loss", "time/fps"} <= set(tags)


@pytest.mark.parametrize("name", [*NAMES, "RecurrentPPO"])
def test_a_loaded_model_learns_on_as_the_saved_one_does(name, tmp_path):
    policy = "MlpLstmPolicy" if name == "RecurrentPPO" else "MlpPolicy"
    model = quick(name, policy=policy, learning_rate=lambda left: 1e-3 * (0.5 + left)).learn(64)
    model.save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model", gym.make(model.env.envs[0].spec.id), force_reset=False)
    if hasattr(model, "replay_buffer"):
        model.save_replay_buffer(tmp_path / "buffer")
        loaded.load_replay_buffer(tmp_path / "buffer")
    for each in (model, loaded):
        each.learn(64, reset_num_timesteps=False)
    torch.testing.assert_close(model.get_parameters(), loaded.get_parameters())
    assert loaded.num_timesteps == 128 and zipfile.ZipFile(tmp_path / "model.zip").namelist() == [
        "proctor.safetensors"
    ]


def test_schedules_get_the_remaining_progress_and_settings_can_change(tmp_path):
    seen = []
    model = quick("PPO", clip_range=lambda left: seen.append(left) or 0.2).learn(128)
    assert sorted(set(seen)) == [0, 0.25, 0.5, 0.75]
    model.save(file := io.BytesIO())
    frozen = sb3.PPO.load(
        file, make_vec_env("CartPole-v1", 3), custom_objects={"learning_rate": 0.0}, n_steps=8
    )
    torch.testing.assert_close(
        frozen.learn(24).get_parameters()["policy"]["policy.actor.bias0"],
        model.get_parameters()["policy"]["policy.actor.bias0"],
    )
    assert frozen.num_timesteps == 24
    model.n_epochs = 1
    before = model.logger.name_to_value["train/n_updates"]
    assert model.learn(32).logger.name_to_value["train/n_updates"] == before + 1
    with pytest.raises(InputError, match="activation"):
        sb3.PPO.load(file, policy_kwargs={"net_arch": [16], "activation_fn": torch.nn.ReLU})


def test_action_noise_is_added_and_saved(tmp_path):
    push = NormalActionNoise(np.array([5.0]), np.array([0.0]))
    assert (
        quick("TD3", make_vec_env("Pendulum-v1", 2), action_noise=push).learn(40)._agent._replay.tokens[:40]
        == 1
    ).all()
    quick("DDPG", action_noise=OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.3))).save(
        tmp_path / "model"
    )
    assert sb3.DDPG.load(tmp_path / "model", "Pendulum-v1").learn(30).action_noise._sigma == 0.3


def test_ppo_starts_with_a_deviation_of_one_in_the_actions_own_units():
    model = quick("PPO", Guess(action_space=spaces.Box(-10, 30, (1,))))
    actions, _ = model.predict(np.zeros(4000, int))
    assert (actions.mean(), actions.std()) == pytest.approx((0, 1), abs=0.06)


def test_vec_normalize_leaves_originals_in_the_buffer_and_goes_into_the_export(tmp_path):
    env = VecNormalize(make_vec_env(lambda: Counter(action_space=spaces.Box(-1, 1, (1,)))))
    model = quick("SAC", env).learn(60)
    buffer = model._agent._replay
    np.testing.assert_allclose(buffer.next_rows[:60] - buffer.rows[:60], buffer.rewards[:60, None], atol=1e-4)
    model.export(tmp_path / "policy.onnx")
    raw = np.float32([[0], [2]])
    (found,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": raw})
    np.testing.assert_allclose(found, model.predict(env.normalize_obs(raw), deterministic=True)[0], atol=1e-5)


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space, width):
        super().__init__(space, width)
        self.layer = torch.nn.Linear(1, width)

    def forward(self, observations):
        return self.layer(observations)


IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)


@pytest.mark.parametrize(
    ("policy", "space", "keywords"),
    [
        ("CnnPolicy", IMAGE, {"features_extractor_kwargs": {"features_dim": 8}}),
        (
            "MultiInputPolicy",
            spaces.Dict({"image": IMAGE, "gear": spaces.Discrete(3)}),
            {"activation_fn": torch.nn.ELU},
        ),
        (
            "MlpPolicy",
            Still.observation_space,
            {"features_extractor_class": Extractor, "features_extractor_kwargs": {"width": 5}},
        ),
        (
            "MlpPolicy",
            spaces.MultiDiscrete([2, 3]),
            {"net_arch": {"pi": [8], "vf": [4, 4]}, "ortho_init": False},
        ),
    ],
)
def test_policies_learn_save_and_act_on_the_environments_own_observations(policy, space, keywords, tmp_path):
    model = quick(
        "PPO", Guess(space, lambda bit: space.sample()), policy=policy, policy_kwargs=keywords
    ).learn(32)
    model.save(tmp_path / "model")
    observation = space.sample()
    assert sb3.PPO.load(tmp_path / "model").action_probabilities(observation) == pytest.approx(
        model.action_probabilities(observation)
    )
    assert model.predict(observation)[0].shape == ()


@pytest.mark.parametrize(
    ("name", "given", "named"),
    [
        ("PPO", {"use_sde": True}, "use_sde"),
        ("SAC", {"replay_buffer_class": theirs.HerReplayBuffer}, "replay_buffer_class"),
        ("PPO", {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "optimizer_class"),
        ("DQN", {"policy_kwargs": {"net_ach": [3]}}, "net_arch"),
        ("PPO", {"policy": "MLPPolicy"}, "MlpPolicy"),
        ("PPO", {"policy": "CnnPolicy"}, "for images"),
        ("DQN", {"learning_rate": "fast"}, "learning_rate"),
    ],
)
def test_what_is_lacking_is_refused_by_name(name, given, named):
    with pytest.raises(InputError, match=named):
        quick(name, **given)


def test_a_file_of_stable_baselines3s_is_neither_opened_nor_lost(tmp_path):
    quick("PPO", library=theirs).save(tmp_path / "model")
    with pytest.raises(InputError, match="pickles"):
        sb3.PPO.load(tmp_path / "model")
    quick("PPO").save(tmp_path / "model")
    assert theirs.PPO.load(tmp_path / "model-before").n_steps == sb3.PPO.load(tmp_path / "model").n_steps


def test_a_plain_script_runs_where_stable_baselines3_is_not_installed(tmp_path):
    script = (
        "import sys; sys.modules['stable_baselines3'] = None; from proctor.sb3 import DQN;"
        "DQN('MlpPolicy', 'CartPole-v1', verbose=1, tensorboard_log='log').learn(300, progress_bar=True)"
        ".save('m');"
        "print(DQN.load('m').num_timesteps)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "rollout/ep_rew_mean" in done.stdout and done.stdout.endswith("300\n") and "300/300" in done.stderr
    assert list((tmp_path / "log" / "DQN_1").iterdir())
