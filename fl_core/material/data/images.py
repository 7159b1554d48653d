"""A folder of pictures, with a subfolder for each class."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field, PositiveInt

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data import holdout
from fl_core.material.data.arrays import Arrays, PictureSource
from fl_core.material.data.folders import Picture, arranged
from fl_core.material.data.reading import ReadingLog, listing, refuse_idle
from fl_core.material.files import Files, blaming, files_in

MAX_BYTES = 8 * 2**30
_SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_OTHER_PICTURES = (".avif", ".dcm", ".heic", ".heif", ".jp2", ".jxl", ".nii", ".nii.gz", ".svg")
_DEEP_GREY = ("I", "F")  # the first letters of the modes with more than 8 bits


@register("images")
class Images(PictureSource):
    """A folder with a subfolder of pictures for each class, or with `train` and `test` folders of that kind.

    Pixels are numbers from 0 to 255 before they are standardised, and may take up to 8 GiB as float32.
    """

    one_unit: ClassVar[bool] = True

    path: str = Field(description="the folder")
    size: tuple[PositiveInt, ...] = Field(
        default=(), max_length=2, description="a side, or height and width, to resize to; default all have one size"
    )
    colour: Literal["auto", "grey", "rgb"] = Field(default="auto", description="auto is grey if every picture is")
    test_fraction: float = Field(default=0.2, gt=0, lt=1, description="the test set's share, without a test folder")
    split_seed: int = Field(default=0, ge=0, description="picks that test set; a trial's seed does not")
    class_level: PositiveInt | None = Field(
        default=None, description="which folders are the classes: 1 in class/site, 2 in site/class; default detected"
    )

    def contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        with blaming(folder := self.locate(files)):
            train, test = self._halves(folder, ReadingLog())
        pictures = {each.path.relative_to(folder).as_posix(): each.path for each in train + test}
        return {self.path: pictures, **self.encoder_contents(files)}

    def corrections(self, files: Files) -> list[str]:
        """The outermost folder was always the class, or the next one inside `train` and `test`."""
        folder = self.locate(files)
        train, test = self._halves(folder, ReadingLog())
        names = unicodedata.normalize("NFC", train[0].path.relative_to(folder).as_posix()).split("/")
        split = names[0].lower() in ("train", "training") and len(names) > 2
        return [] if names[split] == train[0].label and (split or not test) else ["class_folders"]

    def locate(self, files: Files) -> Path:
        if not (folder := files.find(self.path, folder=True)).is_dir():
            raise InputError(f"path = {self.path!r}: {folder} is a file, and images reads a folder. Unpack it")
        return folder

    def read(self, path: Path, files: Files, log: ReadingLog) -> Arrays:
        train, test = self._halves(path, log)
        if test:
            refuse_idle(self, "the test set has a folder of its own", "test_fraction", "split_seed")
        if unseen := sorted({each.label for each in test} - {each.label for each in train}):
            raise InputError(f"the test folder has classes that the training folder lacks: {listing(unseen)}")
        x, y = self._pixels([each.path for each in train + test]), _labels(train + test)
        held_out = np.arange(len(y)) >= len(train)
        if not test:
            codes = np.unique(y, return_inverse=True)[1]
            held_out = holdout.by_class(codes, self.test_fraction, np.random.default_rng(self.split_seed))
        if len(np.unique(y)) < 2 or not held_out.any():
            raise InputError("it needs two classes or more, each in a subfolder, and enough pictures for a test set")
        if untested := np.setdiff1d(y, y[held_out]).tolist():
            log.warnings.append(f"classes that are trained on, and never tested: {listing(untested)}")
        facts = {}
        if all(each.site for each in train):
            sites, facts["owners"] = np.unique([train[n].site for n in np.flatnonzero(~held_out)], return_inverse=True)
            log.notes.append(f"{len(sites):,} sites, in order: {listing(sites.tolist(), 20)}")
        return Arrays(x[~held_out], y[~held_out], x[held_out], y[held_out], facts)

    def read_training(self, path: Path, files: Files) -> tuple[np.ndarray, np.ndarray]:
        train, _ = self._halves(path, ReadingLog())
        return self._pixels([each.path for each in train]), _labels(train)

    def _halves(self, folder: Path, log: ReadingLog) -> tuple[list[Picture], list[Picture]]:
        every = dict(sorted((unicodedata.normalize("NFC", name), path) for name, path in files_in(folder).items()))
        folders = {path: name.split("/")[:-1] for name, path in every.items() if path.suffix.lower() in _SUFFIXES}
        skipped = [name for name, path in every.items() if path not in folders]
        if not folders:
            raise InputError(f"it holds no pictures: their names end in {', '.join(sorted(_SUFFIXES))}")
        if lost := [name for name in skipped if "/" in name and name.lower().endswith(_OTHER_PICTURES)]:
            raise InputError(f"{listing(lost, 3)}: such pictures cannot be read. Convert them to PNG, or delete them")
        if skipped:
            log.warnings.append(f"skipped, since they are not named like pictures: {listing(skipped)}")
        return arranged(folders, self.class_level, log)

    def _pixels(self, paths: list[Path]) -> np.ndarray:
        modes = set()
        for path in paths:  # Only their headers are read here.
            with _opened(path) as picture:
                modes.add(picture.mode)
                if picture.format == "TIFF" and getattr(picture, "is_animated", False):
                    raise InputError("it has several pages, and stacks of bands or slices belong in an npz file")
        grey = self.colour == "grey" or (self.colour == "auto" and all(Image.getmodebase(m) == "L" for m in modes))
        deep = any(mode.startswith(_DEEP_GREY) for mode in modes)
        if self.size:
            height, width = self.size[0], self.size[-1]
        else:
            with _opened(paths[0]) as picture:
                width, height = ImageOps.exif_transpose(picture).size
        shape = (len(paths), 1 if grey else 3, height, width)
        if (size := 4 * np.prod(shape, dtype=float)) > MAX_BYTES:
            raise InputError(
                f"{len(paths):,} pictures of {height} × {width} pixels take {size / 2**30:.1f} GiB, and the limit is "
                f"{MAX_BYTES / 2**30:g} GiB: set size to something smaller"
            )
        x = np.empty(shape, dtype=np.float32 if deep else np.uint8)
        for row, path in enumerate(paths):
            with _opened(path) as picture:
                plain = _plain(picture, grey)
            if plain.size != (width, height) and not self.size:
                raise InputError(
                    f"{path} has {plain.height} × {plain.width} pixels, but {paths[0]} has {height} × {width}: "
                    "set size to resize all of them"
                )
            pixels = np.asarray(plain.resize((width, height), Image.Resampling.BILINEAR))
            x[row] = np.atleast_3d(pixels).transpose(2, 0, 1)
        return x


def _labels(pictures: list[Picture]) -> np.ndarray:
    """Folders that are named by numbers are in the order of those, and match other data sets' labels."""
    distinct = set(names := [each.label for each in pictures])
    numbered = all(re.fullmatch(r"-?[0-9]{1,9}", name) for name in distinct)
    return np.array(names, dtype=int if numbered and len(set(map(int, distinct))) == len(distinct) else str)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture ({error}): replace or delete it") from None


def _plain(picture: Image.Image, grey: bool) -> Image.Image:
    """As a viewer shows it: upright, and on white where it is transparent."""
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(_DEEP_GREY):  # Pillow's own conversion would cut everything off at 255.
        return Image.fromarray(np.asarray(picture, dtype=np.float32) / (1 if picture.mode == "F" else 257))
    if picture.has_transparency_data:
        layers = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), layers)
        if np.asarray(picture).min() == 255 and np.ptp(np.asarray(layers)[..., 3]):
            raise InputError("it is white on a transparent background, which is read as white too")
    return picture.convert("L" if grey else "RGB")
