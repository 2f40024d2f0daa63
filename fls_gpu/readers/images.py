"""Read image files, each one frame or, in a TIFF, one frame a page."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.readers.decode import decode, open_image, pillow_pixels
from fls_gpu.readers.intensity import Pixels, as_samples, brightness
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.outline import background
from fls_gpu.readers.part import Part, skip, stretches
from fls_gpu.readers.picture import check_size, clip_frame, picture_frame
from fls_gpu.readers.sources import is_junk, natural_key
from fls_gpu.readers.survey import Fans, choose, sample_positions, survey
from fls_gpu.readers.times import image_time, paced_time, start_time

_SURVEYING = threading.Lock()  # so that threads wait for one survey and do not each make their own


def split(source: str, options: ReadOptions) -> list[Part]:
    if not _is_tiff(source):
        with Path(source).open("rb") as file:
            image = open_image(file)
        return [Part(source, 0, 1, image.width * image.height * (1 + image.mode.startswith("I")))]
    with _tiff(source) as (sizes, page):
        counted = sizes()
        fans: Fans | None = None
        if len(counted) > 1:
            fans = () if options.layout == "polar" else survey(_sample(page, len(counted)))
    return [Part(source, *stretch, locator=fans) for stretch in stretches(counted)]


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    if part.locator is None:
        yield still_frame(part.source, _first_page(part.source), _first_page, options)
        return
    start = start_time(part.source)
    with _tiff(part.source) as (_, page):
        for position in range(part.start, part.stop):
            try:
                time = paced_time(start, position, options)
                yield clip_frame(page(position), part.locator, position, time, options)
            except SettingsError:
                raise
            except Exception as error:
                yield skip(part.source, position, error)


def still_frame(
    source: str, pixels: Pixels, load: Callable[[str], Pixels], options: ReadOptions
) -> Frame:
    """The frame in a file of one picture. `load` reads its neighbours, to survey their outlines."""
    grey, fan = brightness(pixels), None
    if options.layout == "fan" or (options.layout is None and background(grey) is not None):
        path = Path(source)
        with _SURVEYING:
            changed = path.parent.stat().st_mtime_ns
            fans, polar = _survey_folder(path.parent, path.suffix.lower(), changed, load)
        if grey.shape not in polar:
            fan = choose(grey, fans, options)
            if fan is None and not any(known.shape == grey.shape for known in fans):
                fan = next(iter(survey([grey], one_outline=True)), None)
    return picture_frame(pixels, grey, fan, 0, image_time(source, options), options)


@lru_cache(64)
def _survey_folder(
    folder: Path, suffix: str, _changed: int, load: Callable[[str], Pixels]
) -> tuple[Fans, set[tuple[int, ...]]]:
    """The outlines in a folder, and the sizes of image that are plainly polar there."""
    listed = os.listdir(folder)  # noqa: PTH208, as a Path for each of 100,000 files is slow
    names = sorted(
        (n for n in listed if n.lower().endswith(suffix) and not is_junk(n)), key=natural_key
    )
    greys = list(_sample(lambda position: load(str(folder / names[position])), len(names)))
    fans, shapes = survey(greys), Counter(grey.shape for grey in greys if grey.mean() > 1)
    return fans, {shape for shape, n in shapes.items() if n >= 8} - {fan.shape for fan in fans}


def _sample(load: Callable[[int], Pixels], count: int) -> Iterator[Pixels]:
    for position in sample_positions(count):
        with suppress(Exception):  # it is reported when its own turn comes
            yield brightness(load(position))


def _is_tiff(source: str) -> bool:
    with Path(source).open("rb") as file:
        return file.read(2) in (b"II", b"MM")


def _first_page(source: str) -> Pixels:
    if not _is_tiff(source):
        return decode(Path(source).read_bytes())
    with _tiff(source) as (_, page):
        return page(0)


@contextmanager
def _tiff(source: str) -> Iterator[tuple[Callable[[], list[int]], Callable[[int], Pixels]]]:
    """Functions that give the pages' sizes and a page's pixels."""
    import tifffile

    def sizes() -> list[int]:
        if not len(tiff.pages):
            raise SourceError("it holds no pictures")
        return [min(page.nbytes, 1 << 26) for page in tiff.pages]

    def pixels(position: int) -> Pixels:
        page = tiff.pages[position].aspage()
        check_size(page.imagelength, page.imagewidth)
        if page.samplesperpixel > 4 or page.imagedepth != 1:
            raise SourceError("a page holds a volume; save one frame a page")
        if page.photometric in (1, 2) and page.compression in (1, 8, 32946):
            values = as_samples(page.asarray(maxworkers=1))
            return np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values
        with open_image(source) as image:  # which has the codecs that tifffile lacks
            image.seek(position)
            return pillow_pixels(image)

    with tifffile.TiffFile(source) as tiff:
        yield sizes, pixels
