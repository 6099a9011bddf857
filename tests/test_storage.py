from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lightning_dupq.cache import cache_folder, cached_array
from lightning_dupq.storage import atomic_write


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyError), atomic_write(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_parallel_users_build_once_and_damage_is_repaired():
    builds = []

    def fetch(_=None):
        return cached_array("test", ["key"], lambda: builds.append(1) or np.arange(500))

    with ThreadPoolExecutor(4) as pool:
        assert [array.sum() for array in pool.map(fetch, range(4))] == [124750] * 4
    assert len(builds) == 1
    (path,) = (cache_folder() / "test").glob("*.npz")
    data = bytearray(path.read_bytes())
    data[2000] ^= 1
    path.write_bytes(data)
    assert (fetch().sum(), len(builds)) == (124750, 2)
