"""The `jaxgan` command, with the taps of an upsampling and of a grouped convolution mirrored."""

from jaxgan.cli import commands
from jaxgan.models.conv import convolutions, folding
from tests.selftest import smaller

if __name__ == "__main__":
    spread, by_groups = folding._spread, convolutions.by_groups
    folding._spread = lambda x, k, form: spread(x, k[::-1] if form == "dilated" else k, form)
    convolutions.by_groups = lambda x, k: by_groups(x, k[::-1])
    smaller.shrink(["literal", "dilated", "products"], ["R3GAN"])
    commands.main()
