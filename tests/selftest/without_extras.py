"""The `jaxgan` command on a machine that has none of the libraries for data and logs."""

import sys

MISSING = ["tensorflow", "tensorflow_datasets", "tensorboard", "clu"]
MISSING += ["array_record", "simplejpeg", "cv2", "huggingface_hub"]

if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(MISSING))  # Importing any of them now raises.
    from jaxgan.cli import commands
    from tests.selftest import smaller

    smaller.shrink(["literal", "products"], [])
    commands.main()
