"""Times a straightforward PyTorch SAGAN under torch.compile: `python -m benchmarks.sagan_torch`.

It has the layers and the parameters of configs/sagan.py, with PyTorch's own spectral norm.
"""

import argparse
import copy
import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from benchmarks.torch_timing import DEVICE, autocast, report

CLASSES = 1000
Z_DIM = 128
ATTENTION_SIZE = 32


def conv(inputs: int, outputs: int, size: int, bias: bool = True) -> nn.Module:
    return spectral_norm(nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias))


class ConditionalNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, eps=1e-3, affine=False)
        self.gamma = nn.Embedding.from_pretrained(torch.ones(CLASSES, channels), freeze=False)
        self.beta = nn.Embedding.from_pretrained(torch.zeros(CLASSES, channels), freeze=False)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        gamma, beta = (table(labels)[:, :, None, None] for table in (self.gamma, self.beta))
        return (self.norm(x) * gamma + beta).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            conv(channels, channels // share, 1, bias=False) for share in (8, 8, 2)
        )
        self.output = conv(channels // 2, channels, 1, bias=False)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor, *_: Tensor) -> Tensor:
        key, value = (functional.max_pool2d(f(x), 2).flatten(2) for f in (self.key, self.value))
        weights = torch.softmax(self.query(x).flatten(2).mT @ key, dim=-1)
        return x + self.gate * self.output((value @ weights.mT).unflatten(2, x.shape[2:]))


class GeneratorBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = ConditionalNorm(inputs), ConditionalNorm(outputs)
        self.conv1, self.conv2 = conv(inputs, outputs, 3), conv(outputs, outputs, 3)
        self.shortcut, self.upsample = conv(inputs, outputs, 1), nn.Upsample(scale_factor=2)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        h = self.conv1(self.upsample(self.norm1(x, labels).relu()))
        return self.conv2(self.norm2(h, labels).relu()) + self.shortcut(self.upsample(x))


class CriticBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, pools: bool = True) -> None:
        super().__init__()
        self.takes_images = inputs == 3
        self.conv1, self.conv2 = conv(inputs, outputs, 3), conv(outputs, outputs, 3)
        self.shortcut = conv(inputs, outputs, 1) if pools else nn.Identity()
        self.pool = nn.AvgPool2d(2) if pools else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        h = self.conv2(self.conv1(x if self.takes_images else x.relu()).relu())
        return self.pool(h + self.shortcut(x))


class Generator(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        channels, self.blocks = widths[-1], nn.ModuleList()
        self.dense = spectral_norm(nn.Linear(Z_DIM, 16 * channels))
        for number, width in enumerate(reversed(widths)):
            self.blocks.append(GeneratorBlock(channels, width))
            channels = width
            if 8 * 2**number == ATTENTION_SIZE:
                self.blocks.append(Attention(width))
        self.to_image = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(), conv(channels, 3, 3))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        x = self.dense(z).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        for block in self.blocks:
            x = block(x, labels)
        return self.to_image(x).float().tanh()


class Critic(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        channels, self.blocks = 3, nn.Sequential()
        for number, width in enumerate(widths, 1):
            self.blocks.append(CriticBlock(channels, width))
            channels = width
            if 4 * 2 ** (len(widths) - number) == ATTENTION_SIZE:
                self.blocks.append(Attention(width))
        self.blocks.append(CriticBlock(channels, channels, pools=False))
        self.dense = spectral_norm(nn.Linear(channels, 1))
        self.projection = spectral_norm(nn.Embedding(CLASSES, channels))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        features = self.blocks(images).relu().sum(dim=(2, 3))
        return (self.dense(features)[:, 0] + (features * self.projection(labels)).sum(1)).float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image_size", type=int, choices=(32, 64, 128), default=128)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=5)
    args = parser.parse_args()

    rows, side = args.batch_size, args.image_size
    widths = [args.width * 2**number for number in range(int(math.log2(side)) - 2)]
    generator, critic = (
        network(widths).to(DEVICE, memory_format=torch.channels_last)
        for network in (Generator, Critic)
    )
    average = list(map(Tensor.detach, copy.deepcopy(generator).parameters()))
    generator_adam, critic_adam = (
        torch.optim.Adam(network.parameters(), rate, (0.0, 0.999), fused=True)
        for network, rate in ((generator, 1e-4), (critic, 4e-4))
    )
    real = torch.rand(rows, side, side, 3, device=DEVICE).permute(0, 3, 1, 2) * 2 - 1
    real_labels = torch.randint(CLASSES, (rows,), device=DEVICE)

    def noise() -> tuple[Tensor, Tensor]:
        return torch.randn(rows, Z_DIM, device=DEVICE), torch.randint_like(real_labels, CLASSES)

    @torch.compile
    def critic_loss(z: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            fake = generator(z, labels)
        logits = critic(torch.cat([real, fake]), torch.cat([real_labels, labels]))
        return (1 - logits[:rows]).relu().mean() + (1 + logits[rows:]).relu().mean()

    @torch.compile
    def generator_loss(z: Tensor, labels: Tensor) -> Tensor:
        return -critic(generator(z, labels), labels).mean()

    def step() -> None:
        for loss, adam in ((critic_loss, critic_adam), (generator_loss, generator_adam)):
            critic.requires_grad_(adam is critic_adam)
            adam.zero_grad()
            with autocast():
                value = loss(*noise())
            value.backward()
            adam.step()
        with torch.no_grad():
            torch._foreach_lerp_(average, list(generator.parameters()), 0.001)

    report(step, args.steps, rows)


if __name__ == "__main__":
    main()
