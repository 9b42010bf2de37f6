"""Video files, through PyAV: when each picture was taken, decoding any of them, and writing WebM.

A video's pictures are numbered from 0 in the order in which they are shown. Each is recognised by its own timestamp,
so a picture that is sought is the one that reading from the start would give.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from bodyfit.capture.errors import InputError
from bodyfit.capture.extras import import_extra
from bodyfit.io.files import check_points, writing

Picture = UInt8[np.ndarray, "H W 3"]
"""RGB."""

ONE_FILE_ONLY = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,flv", "protocol_whitelist": "none"}
"""FFmpeg is handed an open file, and may open nothing itself. Playlists, which name other files, are not listed."""
WEBM_OPTIONS = {"crf": "10", "b": "20M", "cpu-used": "4"}
FIX = "Check the file, or convert it to H.264."


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """What a video's packets say of it. Timestamps are in ticks of `time_base` seconds."""

    path: Path
    size: tuple[int, int]
    """Width and height, once any rotation that the file asks for is made."""
    time_base: Fraction
    timestamps: Int[np.ndarray, " N"]
    """Of each picture, rising."""
    keyframes: Int[np.ndarray, "K 2"]
    """The presentation and the decoding timestamp of each picture at which decoding can start."""
    decoder_delay: int | None
    """AVI stores no presentation times. There, picture n leaves the decoder when packet n + delay enters it."""
    is_counted: bool
    """An MPEG program stream stamps only some pictures. They are counted from its start, at its stated rate."""
    packet_count: int
    """More than the pictures if the video was trimmed without re-encoding."""
    stated_count: int
    stated_fps: float
    stated_seconds: float
    """From the header. Each is 0 if the container does not say."""

    @property
    def times(self) -> Float[np.ndarray, " N"]:
        """Of each picture, in seconds after the first."""
        return (self.timestamps - self.timestamps[0]) * float(self.time_base)


def index_video(path: Path) -> VideoIndex:
    """Read through a video's packets, decoding only the first picture.

    Raises:
        InputError: It is not a video, or PyAV is not installed.
    """
    with _opened(path) as (container, stream):
        first_frame = next(_frames(container, stream), None)
        if first_frame is None:
            raise InputError(f"it holds no picture. {FIX}")
        height, width, _ = _upright(first_frame, _converter()).shape
    with _opened(path) as (container, stream):
        if container.format.name == "mpeg":
            return _counted_index(path, (width, height), container, stream)
        has_presentation_times = container.format.name not in ("avi", "asf")
        timestamps = []
        keyframes = []
        packet_count = 0
        for packet in container.demux(stream):
            timestamp = packet.pts if has_presentation_times else packet.dts
            if timestamp is None:
                continue
            packet_count += 1
            if not packet.is_discard:
                timestamps.append(timestamp)
            if packet.is_keyframe:
                keyframes.append((timestamp, timestamp if packet.dts is None else packet.dts))
        check_points(packet_count, 0)
        shown = np.unique(timestamps)
        if has_presentation_times:
            shown = shown[shown >= first_frame.pts]  # A stream that was cut may begin with pictures it can't decode.
            decoder_delay = None
        else:
            decoder_delay = int(np.searchsorted(shown, first_frame.dts or 0))
        return VideoIndex(
            path=path,
            size=(width, height),
            time_base=Fraction(stream.time_base.numerator, stream.time_base.denominator),
            timestamps=shown,
            keyframes=np.reshape(sorted(keyframes), (-1, 2)),
            decoder_delay=decoder_delay,
            is_counted=False,
            packet_count=packet_count,
            stated_count=stream.frames,
            stated_fps=float(stream.average_rate or 0),
            stated_seconds=(container.duration or 0) / 1e6,
        )


def _counted_index(path: Path, size: tuple[int, int], container: Any, stream: Any) -> VideoIndex:
    count = sum(packet.size > 0 for packet in container.demux(stream))
    rate = stream.cctx.framerate or stream.guessed_rate
    if not rate:
        raise InputError(f"it gives no frame rate. {FIX}")
    return VideoIndex(
        path=path,
        size=size,
        time_base=Fraction(rate.denominator, rate.numerator),
        timestamps=np.arange(count),
        keyframes=np.zeros((0, 2), int),
        decoder_delay=None,
        is_counted=True,
        packet_count=count,
        stated_count=0,
        stated_fps=float(rate),
        stated_seconds=0,
    )


def decode_pictures(index: VideoIndex, numbers: Iterable[int]) -> Iterator[Picture]:
    """Decode the pictures with these numbers, which must not fall.

    A picture that is too damaged to decode is replaced by the next. If none follows, the iteration ends.
    """
    keyframe_numbers = np.searchsorted(index.timestamps, index.keyframes[:, 0])
    with _opened(index.path) as (container, stream):
        frames = _numbered_frames(index, container, stream)
        converter = _converter()
        position = -1
        for number in numbers:
            keyframe = int(np.searchsorted(keyframe_numbers, number, "right")) - 1
            if keyframe > 0 and keyframe_numbers[keyframe] > position + 1:
                frames = _seek(index, container, stream, keyframe, number)
            while position < number:
                position, frame = next(frames, (position, None))
                if frame is None:
                    return
            yield _upright(frame, converter)


def write_video(path: Path, pictures: Iterable[Image.Image], fps: float) -> None:
    """Write pictures of one size as WebM (VP8), which browsers play."""
    av = import_extra("av", "video")
    with writing(path) as handle, av.open(handle, "w", format="webm") as container:
        stream = container.add_stream("libvpx", Fraction(fps).limit_denominator(1001), WEBM_OPTIONS)
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.cctx.width, stream.cctx.height = picture.size
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream. Errors name the file."""
    av = import_extra("av", "video")
    try:
        with path.open("rb") as handle, av.open(handle, container_options=ONE_FILE_ONLY) as container:
            stream = container.streams.best("video")
            if stream is None or stream.cctx is None:
                raise InputError(f"it holds no video, or one in a codec that PyAV lacks. {FIX}")
            stream.cctx.thread_count = 1  # Workers decode side by side.
            yield container, stream
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: not a video that can be read ({error.strerror}). {FIX}") from error


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    """Decode from where the container stands, past damaged packets."""
    av = import_extra("av", "video")
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def _numbered_frames(index: VideoIndex, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
    number = -1
    for frame in _frames(container, stream):
        timestamp = frame.pts if index.decoder_delay is None else frame.dts
        if index.is_counted or timestamp is None:  # The last few, which are flushed out of the decoder, have none.
            number += 1
        else:
            number = int(np.searchsorted(index.timestamps, timestamp)) - (index.decoder_delay or 0)
        yield number, frame


def _seek(index: VideoIndex, container: Any, stream: Any, keyframe: int, number: int) -> Iterator[tuple[int, Any]]:
    """Decode from a keyframe at or before picture `number`.

    Some containers seek by presentation time and others by decoding time, which is earlier, so the landing is checked.
    """
    for timestamp in (index.keyframes[keyframe, 0], index.keyframes[keyframe - 1, 1]):
        container.seek(int(timestamp), stream=stream)
        frames = _numbered_frames(index, container, stream)
        landing = next(frames, None)
        if landing and 0 <= landing[0] <= number:
            break
    return chain([landing] if landing else [], frames)


def _converter() -> Any:
    """For YUV to RGB. Setting one up takes as long as decoding a picture, so it is reused."""
    return import_extra("av", "video").video.reformatter.VideoReformatter()


def _upright(frame: Any, converter: Any) -> Picture:
    """Phones store the sensor's rows, and the angle by which a player is to turn them."""
    pixels = converter.reformat(frame, format="rgb24", interpolation="BICUBIC", threads=1).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
