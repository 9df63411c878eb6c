"""Reads pictures as they look on a screen, and writes them."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ._folders import fcs_files, visible_files
from .atomic import PathLike, atomic_write

MAX_PIXELS = 80_000_000
MAX_FOLDER_PIXELS = 2_000_000_000
# Pillow knows more formats, but some of those run other programs.
_FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jfif"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **dict.fromkeys((".pbm", ".pgm", ".ppm", ".pnm"), "PPM"),
    ".png": "PNG",
    ".gif": "GIF",
    ".bmp": "BMP",
    ".webp": "WEBP",
}
# Listed so that such a picture is refused by name, and not passed over.
_OTHER_PICTURES = (".heic", ".heif", ".avif", ".svg")
_WHITE_IS_ZERO, _BLACK_IS_ZERO = 0, 1
_LEAST_LEVELS = 8


def _admit_deep_tiffs() -> None:
    """Let Pillow open 12 and 16 bits in both byte orders and senses. It lists only some."""
    layouts = {
        (b"II", 12): ("I;16", "I;12"),
        (b"MM", 12): ("I;16", "I;12"),
        (b"MM", 16): ("I;16B", "I;16B"),
    }
    for (order, bits), modes in layouts.items():
        for sense in (_WHITE_IS_ZERO, _BLACK_IS_ZERO):
            TiffImagePlugin.OPEN_INFO.setdefault((order, sense, (1,), 1, (bits,), ()), modes)


_admit_deep_tiffs()


@dataclass(frozen=True)
class Pictures:
    """Pictures of one size.

    Attributes
    ----------
    pixels : uint8, n x height x width, and x 3 if any picture has colour.
    names : the path of each within its folder.
    labels : the subfolder of each, or None if there are no subfolders.
    """

    pixels: Any
    names: list[str]
    labels: list[str] | None


def _files(path: Path) -> list[Path]:
    files = visible_files(path) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in (*_FORMATS, *_OTHER_PICTURES)]


def is_picture_source(path: PathLike) -> bool:
    """Say whether a path names a picture, or a folder with pictures and no FCS files."""
    path = Path(path)
    return bool(_files(path)) and not (path.is_dir() and fcs_files(path))


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Any]:
    too_large = f"{file} exceeds the limit of {MAX_PIXELS:,} pixels. Scale it down."
    with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(stream, formats=sorted(set(_FORMATS.values())))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
        except Image.DecompressionBombError:
            raise ValueError(too_large) from None
        except (OSError, SyntaxError, EOFError, ValueError) as error:
            raise ValueError(
                f"{file} cannot be read as PNG, JPEG, GIF, BMP, TIFF, WebP or PNM: "
                + (
                    "it is none of them."
                    if isinstance(error, UnidentifiedImageError)
                    else str(error)
                )
            ) from None


def _as_seen(image: Any) -> Any:
    """Return grey or RGB from 0 to 255: upright, and laid on white where it is transparent."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise ValueError("it has several frames. Save each as a picture.")
    tags = dict(getattr(image, "tag_v2", {}))
    if ExifTags.Base.Orientation in image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        return _deep_grey(image, tags)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L"))
    pixels = np.asarray(image.convert("RGB"))
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels


def _deep_grey(image: Any, tags: dict[int, Any]) -> Any:
    """Scale more than 8 bits down. Pillow leaves those as stored, whatever the tags say."""
    (bits, *_) = tags.get(ExifTags.Base.BitsPerSample, (16,))
    values, white = np.asarray(image), 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
    if not ((values >= 0) & (values <= white)).all():
        raise ValueError(f"it has values outside 0 to {white}. Save it with 8 or 16 bits.")
    if tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        values = white - values
    values = np.where(values == image.info.get("transparency", -1), white, values)
    return values * (255 / white)


def read_pictures(path: PathLike) -> Pictures:
    """Read a picture, or a folder of them, perhaps with one subfolder for each label.

    Pictures are turned upright by their EXIF tag, put on white where transparent, and scaled to 8
    bits. They are grey unless one has colour. Hidden files and other kinds of file are passed over,
    and 2.png comes before 10.png. Pictures of differing sizes, files with several frames, and
    deeper pictures that are too dim to keep 8 of the 256 levels, are refused.

    The formats are PNG, JPEG, GIF, BMP, TIFF, WebP and PNM. A picture may have 80 million pixels,
    and a folder 2 billion.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    files = _files(path) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path} holds no pictures.")
    places = [file.relative_to(path if path.is_dir() else path.parent) for file in files]
    loose = [place for place in places if len(place.parts) == 1]
    if 0 < len(loose) < len(places):
        raise ValueError(
            f"{path} has pictures in subfolders, which name their labels, but {loose[0]} is in "
            "none. Move it into one."
        )
    pictures: list[Any] = []
    deep_ends: list[float] = []
    for file in files:
        with _opened(file) as image:
            is_too_much = image.width * image.height * len(files) > MAX_FOLDER_PIXELS
            pixels = None if is_too_much else _as_seen(image)
        if pixels is None:
            raise ValueError(
                f"{len(files):,} pictures the size of {file} exceed the limit of "
                f"{MAX_FOLDER_PIXELS:,} pixels in all. Scale them down."
            )
        if pixels.dtype != np.uint8:
            deep_ends += pixels.min(), pixels.max()
            pixels = np.rint(pixels).astype(np.uint8)
        pictures.append(pixels)
        if pixels.shape[:2] != pictures[0].shape[:2]:
            own, first = (f"{p.shape[1]} x {p.shape[0]}" for p in (pixels, pictures[0]))
            raise ValueError(
                f"{file} has {own} pixels, but {files[0]} has {first}. Give all the same size."
            )
    if deep_ends and 0 < np.ptp(deep_ends) < _LEAST_LEVELS:
        raise ValueError(
            f"The values in {path} cover {np.ptp(deep_ends) / 255:.2%} of their format's range, so "
            "in 8 bits hardly any would differ. Stretch them to the whole range."
        )
    if any(pixels.ndim == 3 for pixels in pictures):
        pictures = [p if p.ndim == 3 else np.dstack([p] * 3) for p in pictures]
    labels = None if loose else [place.parent.as_posix() for place in places]
    return Pictures(np.stack(pictures), [place.as_posix() for place in places], labels)


def write_picture(array: Any, path: PathLike) -> None:
    """Write height x width (x 3) values from 0 to 255, or booleans, in the format of the name."""
    pixels = np.asarray(array)
    pixels = pixels * 255 if pixels.dtype == bool else pixels
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
        raise ValueError(f"A picture is height x width, or x 3 in colour, not {pixels.shape}.")
    if not ((pixels >= 0) & (pixels <= 255)).all():
        raise ValueError("A picture's values must lie between 0 and 255.")
    form = _FORMATS.get(Path(path).suffix.lower())
    if form is None:
        raise ValueError(f"Cannot write {path}: end the name with one of {', '.join(_FORMATS)}.")
    with atomic_write(path) as stream:
        Image.fromarray(np.rint(pixels).astype(np.uint8)).save(stream, form, lossless=True)
