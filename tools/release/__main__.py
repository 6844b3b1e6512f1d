"""Usage, from tools/:
python -m release pin BUILD FOLDER           Writes a release's stored files and record to FOLDER.
python -m release diff OLD NEW FOLDER        Asks two builds the same questions of FOLDER's files.
"""

import difflib
import gzip
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from . import questions
from .build import Build, keys_of
from .stored import write_stored_files


def pin(folder: Path, files: Path) -> None:
    files.mkdir()
    build = Build(folder, files)
    write_stored_files(files, build.run)
    record = {
        "answers": {line: build.answer(line) for line in questions.of_stored_files()},
        "keys": {
            line: sorted(set(keys_of(json.loads(build.run(f"{line} --format json")))))
            for line in questions.of_every_command()
        },
        "flags": sorted(build.flags()),
        "routes": sorted(build.routes()),
        "python_names": sorted(build.python_names()),
    }
    for scratch in files.glob("scratch.*"):
        scratch.unlink()
    (files / "record.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


def rounded(text: str) -> list[str]:
    """Its lines, with the digits that the order of a sum decides taken off."""
    return re.sub(r"\d+\.\d{10,}", lambda number: f"{float(number[0]):.9g}", text).splitlines()


def diff(old: Path, new: Path, files: Path) -> int:
    lines = [*questions.of_stored_files(), *questions.of_the_built_in_model()]
    asked = [f"{line} --format csv" for line in lines]
    for line in questions.of_every_command():
        asked += [f"{line} --format json", f"{line} --format table"]
    changed = 0
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(files, scratch, dirs_exist_ok=True)
        for line in asked:
            results = [Build(folder, Path(scratch)).attempt(line) for folder in (old, new)]
            before, after = (rounded(f"{r.returncode}\n{r.stdout}{r.stderr}") for r in results)
            if before != after:
                changed += 1
                print(line, *list(difflib.unified_diff(before, after, n=0))[3:9], sep="\n  ")
    print(f"{changed} of {len(asked)} answers differ")
    return min(changed, 1)


match "".join(sys.argv[1:2]), [Path(word).resolve() for word in sys.argv[2:]]:
    case "diff", [old, new, files]:
        sys.exit(diff(old, new, files))
    case "pin", [folder, files]:
        pin(folder, files)
    case _:
        sys.exit(__doc__)
