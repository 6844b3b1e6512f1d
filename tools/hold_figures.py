"""Usage: hold_figures.py PAGE FIGURES

Fails unless each table row of FIGURES is in PAGE with numbers within 3% of its own, and each
coverage that PAGE has from 85 to 95% is still there.
"""

import re
import sys
from pathlib import Path

MOST_DRIFT = 0.03
Cells = dict[str, str]


def rows_of(markdown: str) -> dict[str, Cells]:
    """By label. A row that begins with an ellipsis belongs to the last one that does not."""
    rows: dict[str, Cells] = {}
    header: list[str] = []
    parent = ""
    for line in markdown.splitlines():
        cells = [cell.strip(" *") for cell in line.split("|")[1:-1]]
        if not cells or not header:
            header = cells
        elif not cells[0].startswith("---"):
            parent = parent if cells[0].startswith("…") else cells[0]
            label = parent if parent == cells[0] else f"{parent} {cells[0]}"
            rows.setdefault(label, dict(zip(header[1:], cells[1:], strict=False)))
    return rows


def holds(column: str, published: str, found: str) -> bool:
    old, new = (re.match(r"-?\d+(?:\.(\d+))?", cell) for cell in (published, found))
    if not old or not new:
        return published == found
    was, now = float(old[0]), float(new[0])
    if "interval" in column and 85 <= was <= 95 and not 85 <= now <= 95:
        return False
    last_digit = 10.0 ** -len(old[1] or "")
    return abs(now - was) <= max(MOST_DRIFT * abs(was), 1.001 * last_digit)


def faults_of(page: str, figures: str) -> list[str]:
    published, found = rows_of(page), rows_of(figures)
    faults = [] if found else ["there are no figures"]
    for label, cells in found.items():
        for column, cell in cells.items():
            was = published.get(label, {}).get(column, "not published")
            if not holds(column, was, cell):
                faults.append(f"{label}: {column} is {cell}, and was {was}")
    return faults


if __name__ == "__main__":
    page_text, figures_text = (Path(name).read_text(encoding="utf-8") for name in sys.argv[1:])
    all_faults = faults_of(page_text, figures_text)
    summary = f"{len(rows_of(figures_text))} rows of figures, {len(all_faults)} faults"
    print(*all_faults, summary, sep="\n")
    sys.exit(bool(all_faults))
