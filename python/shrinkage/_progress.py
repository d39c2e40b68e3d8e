"""A progress bar that costs nothing until work has run long."""

from __future__ import annotations

import sys
import time
from typing import Any, Self

DELAY = 2.0


class Progress:
    """`wanted` is True, False, or None for a bar once interactive work has taken two seconds."""

    def __init__(self, wanted: bool | None, total: int, unit: str) -> None:
        self.wanted, self.total, self.unit, self.start = wanted, total, unit, time.monotonic()
        self.bar: Any = None

    def __call__(self, done: int) -> None:
        if self.bar is None and (self.wanted or (self.wanted is None and self._is_due())):
            from tqdm.auto import tqdm

            self.bar = tqdm(total=self.total, unit=self.unit, leave=bool(self.wanted))
        if self.bar is not None:
            self.bar.total = self.total
            self.bar.update(done - self.bar.n)

    def _is_due(self) -> bool:
        interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return interactive and time.monotonic() - self.start > DELAY

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and (self.wanted or self.bar is not None):
            self(self.total)
        if self.bar is not None:
            self.bar.close()
