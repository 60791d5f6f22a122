import json
import shutil

import pytest
import torch
import yaml
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import proctor
from proctor.core.nets.networks import DefaultNetwork
from proctor.runs.metrics import read_metrics
from proctor.runs.serialization import load_data
from proctor.training.gradients import MicroBatch
from tests import gradients, servers
from tests.lm.conftest import digits, tiny  # noqa: F401
from tests.toys import small_recipe

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


@pytest.mark.slow
def test_two_ranks_have_one_ranks_gradients_and_each_resumes_the_others_checkpoints(tmp_path, tiny, digits):  # noqa: F811
    model, (one, two, begun) = (tiny(), digits), (tmp_path / name for name in ("one", "two", "begun"))
    alone = gradients.record(one, *model)
    shutil.copytree(one, begun)
    done = servers.torchrun("tests.gradients", two, *model)
    assert done.returncode == 0, done.stderr[-3000:]
    assert {name.split()[0] for name in alone} == {"network", "adapter", "whole"}
    assert gradients.largest_gap(load_file(two / "gradients-2"), alone) < 1e-3
    assert (
        gradients.largest_gap(gradients.record(two, *model, steps=3), load_file(begun / "gradients-3")) < 1e-3
    )
    for name in ("network", "adapter", "whole"):
        ours, theirs = (load_data(each / name / "checkpoints/grpo/last.safetensors") for each in (two, begun))
        assert ours["position"]["step"] == 3
        # The weights would differ where the true gradient is zero, and Adam follows the rounding.
        torch.testing.assert_close(
            ours["optimiser"]["state"], theirs["optimiser"]["state"], atol=1e-5, rtol=1e-3
        )
    exported = AutoModelForCausalLM.from_pretrained(begun / "whole" / "model").state_dict()
    best = load_data(begun / "whole" / "checkpoints/grpo/best.safetensors")["weights"]
    assert exported["lm_head.weight"].equal(best["trained.lm_head/weight"])


@pytest.mark.slow
def test_under_torchrun_the_command_speaks_once(tmp_path):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(small_recipe() | {"imports": str(servers.ROOT)}))
    options = ["--out", tmp_path / "run", "--debug", "--json", "--profile", "--device", "cpu"]
    done = servers.torchrun("proctor", "train", tmp_path / "recipe.yaml", *options)
    assert json.loads(done.stdout)["run"] == str(tmp_path / "run"), done.stderr[-3000:]
    stages = json.loads((tmp_path / "run" / "profile.json").read_text())["stages"]
    assert {"grpo: playing", "exam", "report"} <= {each["stage"] for each in stages}
    assert all(each["megabytes"] > 100 for each in stages) and done.stderr.count("mostly in") == 1


def test_running_out_of_memory_halves_the_micro_batch_and_leaves_the_gradient(tmp_path, monkeypatch, capsys):
    roomy, forward = gradients.record(tmp_path / "roomy"), DefaultNetwork.forward

    def cramped(network, batch):
        # Late in an update, so that there are gradients to take back.
        begun = any(each.grad is not None for each in network.parameters())
        if torch.is_grad_enabled() and len(batch["wind"]) > (4 if begun else 8):
            raise torch.OutOfMemoryError
        return forward(network, batch)

    monkeypatch.setattr(DefaultNetwork, "forward", cramped)
    assert gradients.largest_gap(gradients.record(tmp_path / "cramped"), roomy) < 1e-4
    assert "micro-batch is now 4" in capsys.readouterr().err
    losses = [read_metrics(tmp_path / each / "network")[0].values["loss"] for each in ("roomy", "cramped")]
    assert losses[0] == pytest.approx(losses[1])


def test_what_cannot_be_done_is_named(proctor_command):
    def never_fits(size):
        raise torch.OutOfMemoryError

    with pytest.raises(proctor.InputError, match="micro_batch of 1"):
        MicroBatch(torch.nn.Linear(1, 1), None).run(never_fits, 8)
    for options, message in (
        (["--device", "cuda:99"], "has no device 'cuda:99'"),
        (["--shard"], "start several with torchrun"),
        (["--ranks", 2], "--ranks goes with --ray"),
        (["--ray", "local"], "write auto, or the HOST:PORT"),
        (["--ray", f"127.0.0.1:{servers.free_port()}"], "no cluster answers there"),
    ):
        done = proctor_command("train", "lp-repair", "--debug", *options)
        assert done.returncode == 2 and message in done.stderr


@cuda
def test_on_a_card_the_micro_batch_is_sized_to_free_memory():
    network = torch.nn.Linear(1, 1).cuda()
    micro, each = MicroBatch(network, None, 8), torch.cuda.mem_get_info()[0] // 20
    for _ in range(2):
        micro.run(lambda size: torch.empty(size * each, dtype=torch.uint8, device="cuda").numel(), 100)
    assert 10 <= micro.size <= 14
