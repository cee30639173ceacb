"""Running a function over frames, as cheaply as their origin allows.

A run is the consecutive frames that one Dask task works on. Frames that come unedited from files
or a cube are streamed from the decoder one at a time, in long runs that start at keyframes. For
any other frames, each block of their array is a run. The function sees the same pixels either way.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import ArrayLike, DTypeLike, NDArray

from xsky.camera.source import ArrayFrame, Frame, FrameSource, block_length, trace
from xsky.core.errors import XskyError
from xsky.core.types import Pixels, Positions
from xsky.parallel.cluster import parallelism
from xsky.parallel.nodes import shared_node
from xsky.parallel.threads import one_thread

__all__ = ["BANDS", "DIMS", "Frame", "image_of", "map_frames", "map_runs"]

DIMS = ("time", "y", "x", "band")
BANDS = ("red", "green", "blue")

#: Takes a run's frames, and their positions along the image's time.
RunFunction = Callable[[Iterator[Frame], Positions], Any]

# These three limits are rules of thumb. They change speed and memory, never a result.
#: Frames in a run. This is seconds of work, against a millisecond to schedule the task.
_MAX_RUN_LENGTH = 1500
#: Threads to share a short video between. With more, starting a run costs more than its frames.
_MAX_THREADS = 64
#: Bytes of results that one run of `map_frames` may give.
_MAX_RESULT_BYTES = 64 * 2**20


class _Run(NamedTuple):
    length: int
    task: Delayed


def image_of(frames: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """Give the ``image`` of frames as (time, y, x, band), refusing anything else."""
    image = frames.get("image") if isinstance(frames, xr.Dataset) else frames
    if image is not None and "time" not in image.dims and "time" in image.coords:
        image = image.expand_dims("time")
    if image is None or set(image.dims) != set(DIMS) or image.sizes["band"] != len(BANDS):
        raise XskyError(
            "This needs camera frames: an 'image' with dimensions time, y, x and band (red, "
            "green, blue). Open them with xsky.open_camera()."
        )
    if "band" in image.coords:
        bands = tuple(image["band"].values)
        if bands != BANDS and sorted(bands) == sorted(BANDS):
            image = image.sel(band=list(BANDS))
    if image.dtype != np.uint8:
        raise XskyError(
            f"The image is {image.dtype}, but must be uint8. After editing it, convert it back: "
            "ds.assign(image=ds.image.fillna(0).clip(0, 255).astype('uint8'))."
        )
    return image if image.dims == DIMS else image.transpose(*DIMS)


def map_runs(
    func: RunFunction,
    image: xr.DataArray,
    *,
    positions: ArrayLike | None = None,
    max_length: int = _MAX_RUN_LENGTH,
) -> list[Delayed]:
    """Call ``func(frames, positions)`` lazily on consecutive runs of frames.

    Parameters
    ----------
    func
        Takes an iterator of `Frame`, and those frames' positions along `image`'s time.
    image
        The frames.
    positions
        The ascending positions to read; by default, all.
    max_length
        About the most frames in a run. A run may go on to the next keyframe.
    """
    runs = _plan_runs(func, image, positions, max_length, at_keyframes=True)
    return [run.task for run in runs]


def map_frames(
    func: Callable[..., ArrayLike],
    image: xr.DataArray,
    *,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    positions: ArrayLike | None = None,
    setup: Callable[[], Any] | Delayed | None = None,
) -> da.Array:
    """Give the lazy array (time, *shape) of ``func(frame)``.

    Parameters
    ----------
    func
        Takes a `Frame`, and also the result of `setup` if that is given.
    image
        The frames.
    shape, dtype
        Those of `func`'s result.
    positions
        The ascending positions to read; by default, all.
    setup
        A function that each run calls once, which keeps large tables out of the task graph.
        A Delayed is instead computed once for all runs.
    """
    run_function: Any = partial(_each_frame, func, shape, np.dtype(dtype))
    if isinstance(setup, Delayed):
        run_function = dask.delayed(_with_prepared, pure=True)(shared_node(run_function), setup)
    elif setup is not None:
        run_function = partial(_prepare_and_run, run_function, setup)

    # Large results need short runs, which cannot be extended to a keyframe.
    bytes_per_frame = max(math.prod(shape) * np.dtype(dtype).itemsize, 1)
    results_that_fit = max(_MAX_RESULT_BYTES // bytes_per_frame, 1)
    max_length = min(results_that_fit, _MAX_RUN_LENGTH)
    at_keyframes = max_length == _MAX_RUN_LENGTH
    runs = _plan_runs(run_function, image, positions, max_length, at_keyframes=at_keyframes)

    meta = np.empty((0,) * (1 + len(shape)), dtype)
    blocks = [da.from_delayed(run.task, (run.length, *shape), meta=meta) for run in runs]
    result: da.Array = da.concatenate(blocks) if blocks else da.empty((0, *shape), dtype=dtype)
    return result


def _plan_runs(
    func: RunFunction | Delayed,
    image: xr.DataArray,
    positions: ArrayLike | None,
    max_length: int,
    *,
    at_keyframes: bool,
) -> list[_Run]:
    """Make a task for each run. With `at_keyframes`, a run extends to the next keyframe."""
    image = image_of(image)
    wanted = np.arange(len(image)) if positions is None else np.asarray(positions, dtype=np.int64)
    if not len(wanted):
        return []
    if not image.chunks:
        image = image.chunk(time=block_length(image.shape[1:]))
    function = func if isinstance(func, Delayed) else shared_node(func)

    traced = trace(image.data)
    if traced is None:
        return _runs_of_blocks(function, image.data, wanted)
    in_source = traced.positions[wanted]
    if not (np.diff(in_source) > 0).all():  # a decoder cannot go backwards
        return _runs_of_blocks(function, image.data, wanted)

    source = shared_node(traced.source)
    stream = dask.delayed(_stream_run, pure=True)
    # Short runs share the frames that they decode on the way. If few frames are wanted in all,
    # keeping those costs more than it saves.
    share = not at_keyframes and len(wanted) > max_length
    runs = []
    for start, stop in pairwise(_run_edges(traced.source, in_source, max_length, at_keyframes)):
        task = stream(function, source, in_source[start:stop], wanted[start:stop], share)
        runs.append(_Run(stop - start, task))
    return runs


def _runs_of_blocks(function: Delayed, array: da.Array, wanted: Positions) -> list[_Run]:
    """Make a run of each block of the array that has wanted frames."""
    array = array.rechunk({1: -1, 2: -1, 3: -1})
    block_edges = np.cumsum([0, *array.chunks[0]])
    run_edges = np.searchsorted(wanted, block_edges)
    iterate = dask.delayed(_iterate_block, pure=True)
    runs = []
    for index, block in enumerate(array.to_delayed().ravel()):
        in_block = wanted[run_edges[index] : run_edges[index + 1]]
        if len(in_block):
            task = iterate(function, block, int(block_edges[index]), in_block)
            runs.append(_Run(len(in_block), task))
    return runs


def _run_edges(
    source: FrameSource, in_source: Positions, max_length: int, at_keyframes: bool
) -> list[int]:
    """Give the indexes into `in_source` at which runs start, and then its length.

    The runs are about equally long, and every thread gets the same number of them, so that all
    cores stay busy to the end.
    """
    frame_count = len(in_source)
    threads = min(parallelism(), _MAX_THREADS)
    runs_per_thread = math.ceil(frame_count / (max_length * threads))
    run_count = threads * runs_per_thread
    starts = np.unique(np.arange(run_count) * frame_count // run_count)
    if at_keyframes:
        keyframes = [source.next_keyframe(int(in_source[start])) for start in starts[1:]]
        starts[1:] = np.searchsorted(in_source, keyframes)
    return sorted({*starts.tolist(), frame_count})


@one_thread()
def _stream_run(
    func: RunFunction,
    source: FrameSource,
    in_source: Positions,
    wanted: Positions,
    share: bool,
) -> Any:
    """Call `func` on frames straight from their source."""
    frames = source.read_block(in_source) if share else source.read(in_source)
    return func(frames, wanted)


@one_thread()
def _iterate_block(func: RunFunction, block: Pixels, block_start: int, wanted: Positions) -> Any:
    """Call `func` on the wanted frames of a block that is in memory."""
    frames = (ArrayFrame(np.ascontiguousarray(block[index])) for index in wanted - block_start)
    return func(frames, wanted)


def _with_prepared(run_function: Callable[..., Any], prepared: Any) -> RunFunction:
    """Give a run function that always gets `prepared`, the result of a shared set-up."""
    return lambda frames, positions: run_function(frames, positions, prepared)


def _prepare_and_run(
    run_function: Callable[..., Any],
    setup: Callable[[], Any],
    frames: Iterator[Frame],
    positions: Positions,
) -> Any:
    return run_function(frames, positions, setup())


def _each_frame(
    func: Callable[..., ArrayLike],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    frames: Iterator[Frame],
    positions: Positions,
    *prepared: Any,
) -> NDArray[Any]:
    """Stack the results of `func` for a run. `prepared` is the set-up's result, if there is one."""
    result = np.empty((len(positions), *shape), dtype)
    for index, frame in enumerate(frames):
        result[index] = func(frame, *prepared)
    return result
