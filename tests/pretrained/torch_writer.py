"""Writes PyTorch's zip container by hand, for files too large or too wrong to keep as goldens."""

import io
import struct
import zipfile


def text(value):
    return b"X" + struct.pack("<I", len(value)) + value.encode()


def number(value):
    return b"J" + struct.pack("<i", value)


def numbers(values):
    return b"(" + b"".join(map(number, values)) + b"t"


def tensor(key, shape, strides, offset=0):
    storage = text("storage") + b"ctorch\nFloatStorage\n" + text(key) + text("cpu") + number(0)
    layout = number(offset) + numbers(shape) + numbers(strides)
    return b"ctorch._utils\n_rebuild_tensor_v2\n((" + storage + b"tQ" + layout + b"\x89}tR"


def dictionary(entries):
    return b"\x80\x02}(" + b"".join(text(key) + entry for key, entry in entries.items()) + b"u."


def container(description, storages):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", description)
        for key, content in storages.items():
            archive.writestr(f"archive/data/{key}", content)
    return file.getvalue()


def state_dict(arrays):
    """From contiguous float32 arrays."""
    entries = {key: tensor(key, x.shape, [n // 4 for n in x.strides]) for key, x in arrays.items()}
    return container(dictionary(entries), {key: x.tobytes() for key, x in arrays.items()})
