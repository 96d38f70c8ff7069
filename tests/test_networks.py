import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plumbmap.inference.samples import sample_layers
from plumbmap.networks.architectures import widths_of
from plumbmap.networks.layers import Fixed, Layer
from plumbmap.networks.network import Architecture, Network
from plumbmap.networks.sampling import Predictor, mean_logits
from plumbmap.refinement.methods.papers.patch import ShiftedLoss
from plumbmap.settings import PredictSettings
from plumbmap.training import schedule
from plumbmap.training.crops import Batch, Patch
from plumbmap.training.losses import Loss, ripple
from plumbmap.training.trainer import Trainer


def network(name="compact", uncertainty="fast", widths=(4, 4, 4, 4)):
    return Network.seeded(Architecture(name=name, uncertainty=uncertainty, widths=widths, inputs=2, outputs=1), 0)


def batch(seed=0, classes=1):
    torch.manual_seed(seed)
    image = torch.randn(2, 2, 32, 32)
    target = (image[:, :1] > 0.5).expand(-1, classes, -1, -1) / classes
    return Batch(image, target, (torch.rand(2, 1, 32, 32) > 0.3).float(), torch.tensor([0, 0.2]).view(2, 1, 1, 1))


def trainer(net):
    return Trainer(net, seed=0, data_size=1e6, prior_std=1, device=torch.device("cpu"), averaging_length=2)


@pytest.mark.parametrize("name", ["compact", "unet", "deeplab"])
@pytest.mark.parametrize("uncertainty", ["none", "dropout", "bayes", "fast"])
def test_every_network_learns_and_draws_repeatably(name, uncertainty):
    training, data = trainer(network(name, uncertainty, (16,) * 4)), batch()
    first = training.run(lambda _: data, Loss(1), [1])
    training.run(lambda _: data, Loss(1), [2] * 10)
    assert training.run(lambda _: data, Loss(1), [1] * 3) < first
    predictor, image = Predictor(training.averaged, 1, samples=3), data.image[:, :, :21, :27]
    draws = list(predictor.draws(image))
    assert draws[0].shape == (2, 1, 21, 27)
    assert all(map(torch.equal, draws, predictor.draws(image)))
    assert torch.equal(draws[0], draws[-1]) == (uncertainty == "none")
    assert torch.allclose(predictor.mean(image), training.averaged(image), atol=1e-4)


@pytest.mark.parametrize(("name", "levels"), [("compact", 3), ("compact", 5), ("unet", 6), ("deeplab", 4)])
def test_the_halo_holds_the_whole_reach(name, levels):
    net = network(name, "none", (16,) * levels).drawn()
    for layer in net.modules():
        if isinstance(layer, Fixed):
            torch.nn.init.constant_(layer.weight, 1 / layer.weight[0].numel())
    for column in range(512, 512 + net.trunk.stride, 3):
        image = torch.zeros(1, 2, net.trunk.stride, 1088)
        image[..., column] = 1e30
        reached = (net(image) != net(0 * image))[0, 0, 0].nonzero()
        assert (reached - column).abs().max() <= net.trunk.halo
        starts = reached - reached % net.trunk.stride
        assert max(starts.max() - column, column - starts.min() - net.trunk.stride + 1) <= net.trunk.margin


@pytest.mark.parametrize(("name", "levels"), [("compact", 2), ("compact", 5), ("unet", 4), ("deeplab", 4)])
def test_trimming_the_halo_early_changes_nothing(name, levels):
    net = network(name, "none", (16,) * levels)
    image, step = torch.randn(2, 2, 8 * net.trunk.stride, 9 * net.trunk.stride), net.trunk.stride
    for _ in range(30):  # settles batch norm, without which the deep levels would hardly count
        net(image)
    expected = net.eval()(image)[..., 4 * step : -3 * step, : -5 * step]
    assert torch.allclose(net.drawn()(image, (4 * step, 0, 3 * step, 5 * step)), expected, atol=1e-4)


def test_the_papers_unet_has_its_size():
    with torch.device("meta"):
        net = Network(Architecture(name="unet", uncertainty="none", widths=widths_of("unet", 4), inputs=7, outputs=1))
    assert sum(p.numel() for p in net.parameters()) == pytest.approx(31.1e6, rel=0.01)


def test_kl_is_the_closed_form_summed_over_weights():
    layer = Layer(3, 5, noise="variational")
    torch.nn.init.normal_(layer.log_std, -1, 0.5)
    posterior, prior = (
        torch.distributions.Normal(layer.conv.weight, layer.log_std.exp()),
        torch.distributions.Normal(0, 0.7),
    )
    assert layer.kl(0.7).item() == pytest.approx(torch.distributions.kl_divergence(posterior, prior).sum().item())


def test_fast_needs_no_draws():
    net = network()
    torch.nn.init.constant_(net.head.log_std, 1.5)
    predictor, image = Predictor(net, 1, samples=1000), 20 * batch().image
    sampled = mean_logits(predictor.draws(image)).sigmoid()
    assert (predictor.logits(image).sigmoid() - sampled).abs().max() < 0.04
    assert (predictor.mean(image).sigmoid() - sampled).abs().max() > 0.1


@given(st.integers(0, 999), st.sampled_from([Loss(1, "entropy"), Loss(1, "dice"), Loss(3, "both"), ShiftedLoss(1)]))
def test_ignored_pixels_change_neither_loss_nor_gradient(seed, loss):
    data, results = batch(seed, loss.classes), []
    logits = torch.randn(data.target.shape, requires_grad=True)
    for filler in (0.0, float("nan")):
        value = loss(logits, data._replace(target=torch.where(data.weight > 0, data.target, filler)))
        results.append((value, *torch.autograd.grad(value, logits)))
    assert all(map(torch.equal, *results))


def test_a_loss_that_is_not_finite_stops_training():
    data = batch()
    with pytest.raises(FloatingPointError):
        trainer(network()).run(lambda _: data._replace(image=data.image * np.inf), Loss(1), [1])


def test_a_restored_trainer_goes_on_exactly():
    whole, resumed = trainer(network(uncertainty="bayes")), trainer(network(uncertainty="bayes"))
    data = batch()
    whole.run(lambda _: data, Loss(1), [1] * 3)
    resumed.restore({name: tensor.clone() for name, tensor in whole.state().items()})
    assert whole.run(lambda _: data, Loss(1), [1] * 3) == resumed.run(lambda _: data, Loss(1), [1] * 3)


def test_the_papers_schedule_stops_after_twenty_epochs_without_gain(monkeypatch):
    monkeypatch.setattr(schedule, "WINDOWS", 2)
    data, training = batch(), trainer(network())

    def crops(_):
        return data

    crops.count = 2
    held = [Patch(data.image[0].numpy(), data.target[0].numpy(), data.weight[0, 0].numpy())]
    schedule.paper_schedule(training, crops, lambda logits, _: 0 * logits.sum(), held)
    assert training.steps == 21
    assert training.optimiser.param_groups[0]["lr"] == pytest.approx(0.01 / 8)


def test_sample_layers_are_as_the_thesis_defines_them():
    samples = torch.tensor([[0.51] * 10, [0.1] * 8 + [0.9] * 2, [0.0] * 5 + [1.0] * 5, [0.2] * 9 + [0.6]]).T[:, None]
    names = ("spread", "agreement", "envelope", "certain", "entropy", "mutual_information")
    layers = sample_layers(samples, PredictSettings(layers=names, interval=1))
    assert {name: layer.flatten().tolist() for name, layer in layers.items()} == {
        "spread": [0, 80, 100, 40],
        "agreement": [100, 80, 50, 90],
        "envelope": [2, 1, 1, 1],
        "certain": [2, 1, 1, 0],
        "entropy": [100, 83, 100, 80],
        "mutual_information": [0, 36, 100, 5],
    }


def test_ripple_measures_a_chequerboard_and_ignores_a_slope():
    rows, cols = torch.meshgrid(torch.arange(34.0), torch.arange(34.0), indexing="ij")
    slope = (rows + 2 * cols)[None, None]
    assert ripple(slope) == 0
    assert ripple(slope + 0.5 * (-1) ** (rows + cols)).item() == pytest.approx(0.25)
