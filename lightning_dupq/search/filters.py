"""`--open` and `--where`, as masks over an index's rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from lightning_dupq.errors import DupqError
from lightning_dupq.search.contents import Contents

Where = Mapping[str, str | Sequence[str]]

_FIELDS = ("author", "status", "resolution", "component", "labels", "id", "title", "url")
_CACHED_MASKS = 32


def passing(contents: Contents, open_only: bool, where: Where | None) -> np.ndarray | None:
    """The rows that pass every filter, or None if there is no filter."""
    masks = [~contents.stored.timeline.entries["closed"]] if open_only else []
    for name, values in (where or {}).items():
        field = name.strip().lower()
        field = "labels" if field == "label" else field
        if field not in _FIELDS:
            raise DupqError(f"Cannot filter by {name[:60]!r}. Use {', '.join(_FIELDS)}.")
        alternatives = [values] if isinstance(values, str) else list(values)
        found = [_having(contents, field, value.strip().casefold()) for value in alternatives]
        # A post has many labels, so all that are named must be there.
        combine = np.logical_and if field == "labels" else np.logical_or
        masks += [combine.reduce(found)] if found else []
    return np.logical_and.reduce(masks) if masks else None


def _having(contents: Contents, field: str, wanted: str) -> np.ndarray:
    """An empty value asks for the posts without that field."""
    if (field, wanted) not in contents.masks:
        mask = np.full(contents.stored.size, not wanted)
        for row, value in contents.database.values(field):
            # Rows past the mask are those that another process has added since.
            if row < len(mask) and (not wanted or _matches(field, value.casefold(), wanted)):
                mask[row] = bool(wanted)
        if len(contents.masks) >= _CACHED_MASKS:
            contents.masks.clear()
        contents.masks[field, wanted] = mask
    return contents.masks[field, wanted]


def _matches(field: str, value: str, wanted: str) -> bool:
    # The readers join a post's several components with commas.
    return value == wanted or (field == "component" and wanted in value.split(", "))
