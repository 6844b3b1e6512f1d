"""Times this build beside the last release's, in turn, and prints a Markdown table.

Usage: last_release.py BUILD_FOLDER DATA_FOLDER RELEASE_BUILD_FOLDER
"""

import sys
import tempfile
from pathlib import Path

from compare import STREAMED_ROWS, Bench


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch))
        rows = bench.read("aiconfigurator")
        streamed = bench.write("streamed", rows.sample(STREAMED_ROWS, random_state=0))
        one_device = rows[(rows.device == "h200-sxm") & (rows.dtype == "bf16")]
        tables = {
            "of one device and dtype": bench.write("one", one_device.sample(2000, random_state=0)),
            "of all devices and dtypes": bench.write("all", rows.sample(2000, random_state=0)),
        }
        works: dict[str, tuple[object, ...]] = {
            f"`predict --input`, {STREAMED_ROWS:,} GEMMs": ("predict", "--input", streamed),
            **{
                f"`calibrate`, 2,000 rows {kind}": ("calibrate", path, "-o", "/dev/null")
                for kind, path in tables.items()
            },
        }
        print("| Work | This build | The release | Quicker by |\n|---|--:|--:|--:|")
        for work, words in works.items():
            ours_s, _ = bench.program(*words)
            theirs_s, _ = bench.command(Path(sys.argv[3]) / "gemmcast", *words)
            print(f"| {work} | {ours_s:.3g} s | {theirs_s:.3g} s | **{theirs_s / ours_s:.1f}x** |")


if __name__ == "__main__":
    main()
