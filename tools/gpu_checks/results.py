"""What the steps share: their arguments, and files of rows that a later run adds to."""

import csv
import json
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

Cells = Mapping[str, object]


class Step:
    """Takes the arguments FOLDER DEVICE SECONDS."""

    def __init__(self) -> None:
        self.folder = Path(sys.argv[1])
        self.device = sys.argv[2]
        self.device_name = json.loads((self.folder / "device.json").read_text())[0]["device"]
        self._deadline_s = time.monotonic() + float(sys.argv[3])
        self._failures = 0

    def record(self, file: str, key: Cells, measure: Callable[[], Cells]) -> None:
        """Appends and prints one row, unless the file has it or the time is spent."""
        path = self.folder / file
        rows = list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
        texts = {name: "" if cell is None else str(cell) for name, cell in key.items()}
        if time.monotonic() > self._deadline_s or any(texts.items() <= r.items() for r in rows):
            return
        try:
            row = {"source": "gemmcast", "device": self.device_name, **key, **measure()}
        except Exception:
            self._failures += 1
            print(f"{file}: {texts} failed", traceback.format_exc(limit=-2), file=sys.stderr)
            return
        with path.open("a", newline="") as output:
            writer = csv.DictWriter(output, row, lineterminator="\n")
            if output.tell() == 0:
                writer.writeheader()
            writer.writerow(row)
        print(*("" if cell is None else cell for cell in row.values()), sep=",")

    def finish(self) -> None:
        sys.exit(1 if self._failures else 0)
