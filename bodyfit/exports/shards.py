"""WebDataset shards, in the form that `ImageDataset.load_tars_as_webdataset` of 4D-Humans reads.

A shard is a tar file. A sample is a run of its members whose names agree up to their first dot.
"""

import io
import pickle
import tarfile
from collections.abc import Iterable, Mapping
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from bodyfit.io.files import write_text, writing

SAMPLES_PER_SHARD = 1000
"""As in 4D-Humans' own data."""
DATASET_NAME = "BODYFIT-TRAIN"


class Sample(NamedTuple):
    """One sample's name, whose last part has no dot, and the content of its members by their extensions."""

    key: str
    members: Mapping[str, bytes]


def write_shards(folder: Path, samples: Iterable[Sample]) -> None:
    """Write `000000.tar` and so on, and their entry for 4D-Humans' list of datasets. One sample is held at a time."""
    remaining = iter(samples)
    shard_numbers = count()
    sample_count = 0
    for first in remaining:
        last_shard = next(shard_numbers)
        with writing(folder / f"{last_shard:06}.tar") as handle, tarfile.open(fileobj=handle, mode="w") as archive:
            for key, members in chain([first], islice(remaining, SAMPLES_PER_SHARD - 1)):
                sample_count += 1
                for extension, content in members.items():
                    header = tarfile.TarInfo(f"{key}.{extension}")
                    header.size = len(content)
                    archive.addfile(header, io.BytesIO(content))
    if sample_count:
        urls = f"{folder.absolute().as_posix()}/{{000000..{last_shard:06}}}.tar"
        entry = {DATASET_NAME: {"TYPE": "ImageDataset", "URLS": urls, "epoch_size": sample_count}}
        write_text(folder / "datasets_tar.yaml", yaml.safe_dump(entry))


def portable_pickle(value: Any) -> bytes:
    """A pickle whose arrays any NumPy can load. NumPy 2's own name a module that 4D-Humans' NumPy 1 may lack."""
    content = io.BytesIO()
    _ArraysAsLists(content, protocol=4).dump(value)
    return content.getvalue()


def packed_arrays(**arrays: np.ndarray) -> bytes:
    """The content of a compressed npz file."""
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    return content.getvalue()


class _ArraysAsLists(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_array = isinstance(value, np.ndarray | np.generic)
        return (np.array, (value.tolist(), value.dtype.str)) if is_array else NotImplemented
