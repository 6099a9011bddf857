"""Progress bars that appear only once work turns out to be long."""

import os
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    quiet = os.environ.get("LOCAL_RANK", "0") != "0"
    return tqdm(items, description, total, leave=False, delay=2, mininterval=1, disable=quiet)
