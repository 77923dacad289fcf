"""One unit's files in a folder that it shares with others."""

import os
from pathlib import Path

from jaxfeat.errors import DataError

from ..atomic import replacing
from .units import Receipt, Unit, stamp


class Outputs:
    """Writes files whole, and never lets one scene silently take another's place.

    A unit may replace what it wrote in an earlier run. A journal names those files even if that run
    was killed before it left a receipt.
    """

    def __init__(self, unit: Unit, receipt: Receipt, overwrite_before: int) -> None:
        self._unit, self._receipt, self._overwrite_before = unit, receipt, overwrite_before
        self._journal, previous = unit.journal_file, unit.receipt()
        listed = previous.outputs.items() if previous else ()
        self._own = {name for name, was in listed if stamp(unit.folder / name) == was}
        if self._journal.exists():
            self._own |= set(self._journal.read_text("utf-8", "replace").splitlines())

    def write(self, name: str, content: bytes, scene_id: str) -> None:
        """Raise if a different file is in the way."""
        target = self._unit.folder / name
        target.parent.mkdir(exist_ok=True)
        with replacing(target) as draft:
            draft.write_bytes(content)
            if not _created(target, draft) and not self._replaceable(name, content, scene_id):
                draft.unlink()
            else:
                with self._journal.open("a", encoding="utf-8") as journal:
                    journal.write(name + "\n")
        self._own.discard(name)
        self._receipt.outputs[name] = stamp(target)

    def _replaceable(self, name: str, content: bytes, scene_id: str) -> bool:
        """False if the file is another's but the same."""
        target = self._unit.folder / name
        size, changed = stamp(target)
        if name in self._own or size <= 0 or changed < self._overwrite_before:
            return True
        if target.read_bytes() != content:
            raise DataError(
                f"{target} holds other features, or two different scenes have the id {scene_id!r}; "
                "choose another folder, or pass --overwrite to replace an earlier run's files"
            )
        return False


def _created(target: Path, draft: Path) -> bool:
    """Create the target from the draft, unless it exists. Of two workers only one can succeed."""
    try:
        os.link(draft, target)
    except OSError:  # it exists, or the file system has no links
        return False
    return True
