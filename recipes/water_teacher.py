"""The starter model's teacher: a ResNet-18 trained on ImageNet, under the compact network's decoder."""

import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F

from plumbmap.networks.architectures import Compact, Trunk
from plumbmap.networks.layers import Layer
from plumbmap.networks.network import Network

DEPTHS = (64, 64, 128, 256, 512)


class Residual(nn.Module):
    """Attributes are named as in the published weights."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut if inputs != outputs else [])

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class ResNet(Trunk):
    def __init__(self, widths, weights):
        super().__init__()
        self.width, self.shrink, self.stride, self.halo, self.decoder_halo = widths[0], 2, 32, 256, 32
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, (a, b) in enumerate(zip(DEPTHS, DEPTHS[1:]), 1):
            self.add_module(f"layer{number}", nn.Sequential(Residual(a, b), Residual(b, b)))
        state = {name: tensor for name, tensor in safetensors.torch.load_file(weights).items() if name[:3] != "fc."}
        red, green, blue = state["conv1.weight"].unbind(1)  # become VV, VH and the mask of valid pixels
        self.load_state_dict(state | {"conv1.weight": torch.stack([red + blue / 2, green + blue / 2, 0 * blue], 1)})
        self.lateral = nn.ModuleList(Layer(a, b, 1) for a, b in zip(DEPTHS, widths))
        self.narrow = nn.ModuleList(Layer(b, a, 1) for a, b in zip(widths, widths[1:]))
        self.merge = nn.ModuleList(Layer(a, a) for a in widths[:-1])

    def encoded(self, x):
        levels = [self.bn1(self.conv1(x)).relu_()]
        x = F.max_pool2d(levels[0], 3, 2, 1)
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            levels.append(x := stage(x))
        return [lateral(level) for lateral, level in zip(self.lateral, levels)]

    decoded = Compact.decoded


def untaught(architecture, weights):
    network = Network.seeded(architecture, 0)
    network.trunk = ResNet(architecture.widths, weights)
    network.architecture = architecture.model_copy(update={"name": "unet"})  # for that network's lower learning rate
    return network
