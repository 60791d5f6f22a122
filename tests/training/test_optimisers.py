import torch
from torch import nn

from proctor.runs.checkpoints import Checkpoints, NetworkState
from proctor.training.muon import Muon
from proctor.training.supervised.trainer import SupervisedSettings, _rate


def test_muon_goes_on_from_a_checkpoint_as_if_unbroken(tmp_path):
    def begin():
        network = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 1))
        optimiser = Muon(network.parameters(), weight_decay=0.01)
        checkpoints = Checkpoints(tmp_path, NetworkState(network, optimiser))
        checkpoints.resume()
        return network, optimiser, checkpoints

    def step(network, optimiser):
        for group in optimiser.param_groups:
            group["lr"] = 0.05
        (loss := (network(torch.eye(3)) - 5).square().mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.item()

    network, optimiser, checkpoints = begin()
    first = step(network, optimiser)
    checkpoints.save(1)
    resumed = begin()[:2]
    losses = [step(network, optimiser) for _ in range(3)]
    assert [step(*resumed) for _ in range(3)] == losses and losses[-1] < first


def test_the_rate_is_annealed_over_the_last_share():
    settings = SupervisedSettings(epochs=2, learning_rate=1.0, anneal=0.5)
    assert [_rate(settings, *place) for place in [(1, 0), (1, 0.9), (2, 0), (2, 0.75)]] == [1, 1, 1, 0.25]


def test_muon_on_a_processor_steps_as_torchs_own_does():
    generator = torch.Generator().manual_seed(0)
    for shape in [(6, 20), (20, 6)]:
        ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for _ in range(2))
        optimiser = Muon([ours, torch.nn.Parameter(torch.ones(2))], weight_decay=0.1)
        optimiser.param_groups[0]["lr"] = 0.1
        peer = torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
        for _ in range(3):
            ours.grad = theirs.grad = torch.randn(shape, generator=generator)
            optimiser.step()
            peer.step()
        assert (ours - theirs).norm() < 0.03 * (theirs - 1).norm()
