"""Writes StyleGAN2 snapshots in NVIDIA's layout, of any sizes and with seeded weights."""

import dataclasses
import itertools
import math
import pickle
import struct

import numpy as np

from jaxgan.pretrained.torch_file import STREAM_MAGIC
from tests.pretrained.torch_writer import number, text

FILTER = np.outer([1, 3, 3, 1], [1, 3, 3, 1]).astype(np.float32) / 64


@dataclasses.dataclass
class Call:
    """A pickle's request to call the function or class of this dotted name."""

    name: str
    arguments: tuple = ()


class Module(dict):
    """Attributes, arrays and children by name. The arrays named in `buffers` are not trained."""

    def __init__(self, class_name, **parts):
        super().__init__(parts)
        self.class_name = class_name
        self.buffers = {"resample_filter", "noise_const", "w_avg"}

    def at(self, path):
        first, _, rest = path.partition(".")
        return self[first].at(rest) if rest else self[first]


def dumps(value):
    return b"\x80\x04" + encode(value) + b"."


def encode(value):
    match value:
        case Module():
            return encode(_persistent(value))
        case np.ndarray():
            return encode(tensor(value))
        case Call(name, arguments):
            module, _, function = name.rpartition(".")
            return f"c{module}\n{function}\n".encode() + encode(arguments) + b"R"
        case dict():
            return b"}(" + b"".join(map(encode, itertools.chain(*value.items()))) + b"u"
        case tuple():
            return b"(" + b"".join(map(encode, value)) + b"t"
        case bytes():
            return b"B" + struct.pack("<I", len(value)) + value
        case str():
            return text(value)
        case float():
            return b"G" + struct.pack(">d", value)
        case None | bool():
            return {None: b"N", True: b"\x88", False: b"\x89"}[value]
    return number(value)


def tensor(array, layout=None):
    """The elements are stored as they lie in memory. `layout` is (offset, shape, strides)."""
    names = text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu")
    declaration = b"\x80\x02(" + names + number(array.size) + b"NtQ."
    head = (STREAM_MAGIC, 1001, {"little_endian": True})
    stream = b"".join(pickle.dumps(part, 2) for part in head) + declaration + pickle.dumps(["0"], 2)
    stream += struct.pack("<q", array.size) + array.ravel("K").tobytes()
    layout = layout or (0, array.shape, tuple(step // 4 for step in array.strides))
    storage = Call("torch.storage._load_from_bytes", (stream,))
    hooks = Call("collections.OrderedDict")
    return Call("torch._utils._rebuild_tensor_v2", (storage, *layout, False, hooks))


def _persistent(module):
    state = {"_parameters": {}, "_buffers": {}, "_modules": {}}
    for name, part in module.items():
        if isinstance(part, Module):
            state["_modules"][name] = part
        elif name in module.buffers:
            state["_buffers"][name] = part
        elif isinstance(part, np.ndarray):
            state["_parameters"][name] = Call("torch._utils._rebuild_parameter", (part, True, {}))
        else:
            state[name] = part
    meta = {"type": "class", "version": 6, "class_name": module.class_name, "state": state}
    meta["module_src"] = "raise SystemExit('The source in a snapshot was run.')"
    return Call("torch_utils.persistence._reconstruct_persistent_obj", (meta,))


@dataclasses.dataclass
class Recipe:
    """The defaults are tiny."""

    resolution: int = 8
    channels: int = 3
    classes: int = 0
    z_dim: int = 6
    w_dim: int = 4
    channel_base: int = 32
    channel_max: int = 5
    mapping_layers: int = 2
    critic_mapping_layers: int = 1
    critic_mapping_gain: float = 0.01
    architecture: str = "resnet"
    clamp: float | None = 256
    group: int | None = 4

    def snapshot(self):
        self._rng = np.random.default_rng(0)
        networks = {"G": self._generator(), "D": self._critic(), "G_ema": self._generator()}
        return networks | {"augment_pipe": None, "training_set_kwargs": None}

    def _generator(self):
        blocks = {}
        for side in self._sides():
            width = self._width(side)
            block = Module("SynthesisBlock", architecture="skip", resample_filter=FILTER)
            if side == 4:
                block["const"] = self._normal(width, 4, 4)
            else:
                block["conv0"] = self._styled(self._width(side // 2), width, side)
            block["conv1"] = self._styled(width, width, side)
            block["torgb"] = Module(
                "ToRGBLayer",
                affine=self._affine(width),
                weight=self._normal(self.channels, width, 1, 1, deviation=0.2),
                bias=self._normal(self.channels, deviation=0.1),
                conv_clamp=self.clamp,
            )
            blocks[f"b{side}"] = block
        mapping = self._mapping(self.z_dim, self.w_dim, self.mapping_layers, 0.01)
        mapping["w_avg"] = self._normal(self.w_dim)
        return Module("Generator", synthesis=Module("SynthesisNetwork", **blocks), mapping=mapping)

    def _critic(self):
        critic = Module("Discriminator")
        for side in self._sides()[:0:-1]:
            width, next_width = self._width(side), self._width(side // 2)
            block = critic[f"b{side}"] = Module(
                "DiscriminatorBlock", architecture=self.architecture
            )
            if side == self.resolution:
                block["fromrgb"] = self._conv(self.channels, width, 1)
            block.update(conv0=self._conv(width, width, 3), conv1=self._conv(width, next_width, 3))
            if self.architecture == "resnet":
                block["skip"] = self._conv(width, next_width, 1)
                block["skip"].update(bias=None, activation="linear", conv_clamp=None)
        width = self._width(4)
        if self.classes:
            depth, gain = self.critic_mapping_layers, self.critic_mapping_gain
            critic["mapping"] = self._mapping(0, width, depth, gain)
        critic["b4"] = Module(
            "DiscriminatorEpilogue",
            architecture=self.architecture,
            mbstd=Module("MinibatchStdLayer", group_size=self.group, num_channels=1),
            conv=self._conv(width + 1, width, 3),
            fc=self._dense(16 * width, width, "lrelu"),
            out=self._dense(width, width if self.classes else 1),
        )
        return critic

    def _mapping(self, inputs, width, depth, gain):
        mapping = Module("MappingNetwork")
        if self.classes:
            mapping["embed"] = self._dense(self.classes, width)
            inputs += width
        for index in range(depth):
            mapping[f"fc{index}"] = self._dense(width if index else inputs, width, "lrelu", gain)
        return mapping

    def _styled(self, inputs, outputs, side):
        noise = {"noise_const": self._normal(side, side)}
        noise["noise_strength"] = self._normal(deviation=0.1)
        conv = self._conv(inputs, outputs, 3)
        return Module("SynthesisLayer", affine=self._affine(inputs), **conv, **noise)

    def _conv(self, inputs, outputs, size):
        return Module(
            "Conv2dLayer",
            # A kernel that was trained channels-last is not contiguous.
            weight=self._normal(outputs, size, size, inputs).transpose(0, 3, 1, 2),
            bias=self._normal(outputs, deviation=0.1),
            resample_filter=FILTER,
            activation="lrelu",
            conv_clamp=self.clamp,
        )

    def _affine(self, outputs):
        affine = self._dense(self.w_dim, outputs)
        affine["bias"] += 1
        return affine

    def _dense(self, inputs, outputs, activation="linear", gain=1):
        return Module(
            "FullyConnectedLayer",
            weight=self._normal(outputs, inputs, deviation=1 / gain),
            bias=self._normal(outputs, deviation=0.1),
            activation=activation,
            bias_gain=gain,
        )

    def _normal(self, *shape, deviation=1):
        return np.asarray(deviation * self._rng.standard_normal(shape, np.float32))

    def _sides(self):
        return [2**power for power in range(2, int(math.log2(self.resolution)) + 1)]

    def _width(self, side):
        return min(self.channel_base // side, self.channel_max)
