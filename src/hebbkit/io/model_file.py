"""Model files: safetensors with a versioned JSON description, which `save` documents."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from hebbkit import __version__
from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array
from hebbkit.io._codec import Decoder, Encoder
from hebbkit.io._migrations import FORMAT_VERSION
from hebbkit.io.atomic import PathLike, atomic_write

# safetensors will not read a header of over 100 MB, and quoting can double ours.
_LONGEST_DESCRIPTION = 45_000_000


class ModelFileError(ValueError):
    """The file is not a whole, consistent model file that this version can read."""


def _checksum(model: Any, tensors: dict[str, Array]) -> int:
    checksum = zlib.crc32(json.dumps(model, sort_keys=True).encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        checksum = zlib.crc32(f"{tensor.dtype.name}{list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view("u1").data, checksum)
    return checksum


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to ``path``. If that fails, a file that was there stays whole.

    The file holds the parameters and all fitted state, so that training can resume exactly. It
    holds no code and no pickle.

    It is written under a temporary name, and then renamed. Labels and other text may take up to 45
    MB. A ``random_state`` that is a generator is saved as the seed that was drawn from it.

    Notes
    -----
    To read a file from another program, open it as
    [safetensors](https://github.com/huggingface/safetensors). Its metadata entry ``hebbkit`` is a
    JSON object with these keys:

    - ``format_version`` is 2. Version 1 has the same layout with other fields of state, which
      `load` converts.
    - ``hebbkit_version`` is the writer's version, for information.
    - ``checksum`` is the CRC-32 of ``model`` as JSON with sorted keys, and then of each tensor's
      dtype, shape and bytes in order of name.
    - ``model`` is a value of the kind "model".
    - ``progress`` is null. In a checkpoint it has ``data`` (a checksum of all rows), ``epochs`` and
      ``done``.

    Null, booleans, finite numbers, text and lists stand for themselves. Any other value is an
    object, whose ``kind`` decides its other keys:

    - "model" has ``class``, and the objects ``params`` and ``state``. The state is empty in a model
      that is another's parameter.
    - "tensor" has the ``name`` of a tensor in the container.
    - "array" has ``dtype`` ("str", "bytes" or "object"), ``shape``, and the flat ``items``.
    - "times" has ``dtype``, and ``ticks`` as an int64 tensor.
    - "tuple" and "dict" have ``items``, which for a dict are pairs of a key and a value.
    - "records" has ``columns``, which are pairs of a name and a tensor.
    - "schedule" has ``fields``: the curve, start, end and number of steps.
    - "function" has ``name``, its key in the ``custom`` of `load`.
    - "bytes" has ``hex``.
    - "float" has ``text``: "nan", "inf" or "-inf".
    """
    write_model(model, path)


def write_model(model: Any, path: PathLike, progress: dict[str, Any] | None = None) -> None:
    """`save`, with a checkpoint's account of how far training has come."""
    if not isinstance(model, Model):
        raise ValueError(f"save(model, path) takes a hebbkit model, not a {type(model).__name__}.")
    encoder = Encoder()
    encoded = encoder.encode(model, "")
    description = json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "hebbkit_version": __version__,
            "checksum": _checksum(encoded, encoder.tensors),
            "model": encoded,
            "progress": progress,
        },
        allow_nan=False,
    )
    if len(description) > _LONGEST_DESCRIPTION:
        raise ValueError(
            f"The model's text takes {len(description) / 1e6:.0f} MB, and a model file holds at "
            f"most {_LONGEST_DESCRIPTION / 1e6:.0f} MB. Use numbers in place of long labels."
        )
    content = safetensors.numpy.save(encoder.tensors, metadata={"hebbkit": description})
    with atomic_write(path) as stream:
        stream.write(content)


def load(path: PathLike, custom: Mapping[str, Any] | None = None) -> Any:
    """Read a model that `save` wrote, checking its checksum and each field's type, shape and range.

    A file names the user's own functions, such as a schedule, and never carries them. Give each
    in ``custom`` under its name; a lambda goes by the name of its parameter.

    Raises
    ------
    ModelFileError
        If the file is truncated, damaged, inconsistent, or from a later format.
    """
    return read_model(path, custom)[0]


def read_model(path: PathLike, custom: Mapping[str, Any] | None = None) -> tuple[Model[Any], Any]:
    """`load`, with the progress that `write_model` was given."""
    # Opening it first gives the usual errors for a missing file or a folder.
    Path(path).open("rb").close()
    try:
        return _read(path, custom or {})
    except SafetensorError as error:
        raise ModelFileError(
            f"Cannot load {path}: it is truncated, or is not a hebbkit model file ({error})."
        ) from error
    except ValueError as error:
        raise ModelFileError(f"Cannot load {path}: {error}") from error
    except (TypeError, AttributeError, LookupError, RecursionError, OverflowError) as error:
        raise ModelFileError(
            f"Cannot load {path}: its description is malformed ({error!r})."
        ) from error


def _read(path: PathLike, custom: Mapping[str, Any]) -> tuple[Model[Any], Any]:
    with safe_open(path, "numpy") as file:
        if "hebbkit" not in (metadata := file.metadata() or {}):
            raise ValueError("It is a safetensors file, but not a hebbkit model.")
        description = json.loads(metadata["hebbkit"])
        version = description["format_version"]
        if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"Its format version is {version!r}, and hebbkit {__version__} reads up to "
                f"{FORMAT_VERSION}. Upgrade hebbkit."
            )
        names = file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
    if description["checksum"] != _checksum(description["model"], tensors):
        raise ValueError("It is damaged or inconsistent: its content does not match its checksum.")
    decoder = Decoder(tensors, custom, version)
    model = decoder.decode(description["model"])
    if not isinstance(model, Model) or not model.__sklearn_is_fitted__() or decoder.unused:
        raise ValueError("It holds something other than one model.")
    return model, description.get("progress")
