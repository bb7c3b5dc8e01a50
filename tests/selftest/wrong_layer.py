"""The `jaxgan` command, with the taps of the dilated form's upsampling convolution mirrored."""

from jaxgan.cli import commands
from jaxgan.models.conv import folding

if __name__ == "__main__":
    spread = folding._spread
    folding._spread = lambda x, k, form: spread(x, k[::-1] if form == "dilated" else k, form)
    commands.main()
