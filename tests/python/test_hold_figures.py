import subprocess
import sys

import pytest
from conftest import ROOT

TABLE = "| Test | Error | In 90% interval |\n|---|--:|--:|\n| {} | **{}%** | {}% |\n"


@pytest.mark.parametrize(
    ("figures", "holds"),
    [
        (TABLE.format("Shapes", "8.20", "86.0"), True),
        (TABLE.format("Shapes", "8.30", "85.5"), False),
        (TABLE.format("Shapes", "8.00", "84.9"), False),
        (TABLE.format("Devices", "8.00", "85.5"), False),
        ("", False),
    ],
)
def test_figures_must_stay_near_the_published_ones(tmp_path, figures, holds):
    (tmp_path / "page.md").write_text(TABLE.format("Shapes", "8.00", "85.5"))
    (tmp_path / "figures.md").write_text(figures)
    command = [sys.executable, ROOT / "tools/hold_figures.py", "page.md", "figures.md"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == (0 if holds else 1)
