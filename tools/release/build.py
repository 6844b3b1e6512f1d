"""What one build of gemmcast answers, and the names that it offers."""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROUTES = ["predict", "charts", "tune", "advise", "network", "compare", "devices", "networks"]
PYTHON_NAMES = """
import dataclasses, inspect, gemmcast
for name in gemmcast.__all__:
    value = getattr(gemmcast, name)
    print(name)
    if inspect.isfunction(value):
        for place, part in enumerate(inspect.signature(value).parameters.values()):
            print(name, part.name, place if part.kind == part.POSITIONAL_OR_KEYWORD else "")
    elif inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else []
        for member in [*dir(value), *(field.name for field in fields)]:
            if not member.startswith("_"):
                print(name, member)
"""


def keys_of(value: Any, path: str = "") -> Iterator[str]:
    """Of every object within a JSON value."""
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield path + key
            yield from keys_of(item, f"{path}{key}.")


@dataclass(frozen=True)
class Build:
    folder: Path
    #: Where it runs, beside the stored files.
    files: Path

    def attempt(self, line: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.folder / "gemmcast"), *line.split()]
        return subprocess.run(command, cwd=self.files, capture_output=True, text=True, check=False)

    def run(self, line: str) -> str:
        result = self.attempt(line)
        if result.returncode != 0:
            raise RuntimeError(f"{line}: {result.stderr}")
        return result.stdout

    def answer(self, line: str) -> Any:
        """None for a question that is refused."""
        result = self.attempt(f"{line} --format json")
        return json.loads(result.stdout) if result.returncode == 0 else None

    def flags(self) -> set[str]:
        commands = re.findall(r"^  (\w+) ", self.run("--help").split("Subcommands:")[1], re.M)
        return {
            f"{command} {flag}"
            for command in commands
            for flags in re.findall(r"^  (-\S+)", self.run(f"{command} --help"), re.M)
            for flag in flags.split(",")
        }

    def routes(self) -> set[str]:
        """Each route's fields, which a refusal lists, and the keys of its answer."""
        command = [str(self.folder / "gemmcast"), "serve", "--port", "0"]
        names = set()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                address = server.stdout.readline().strip()
                for route in ROUTES:
                    refusal = _get(f"{address}api/{route}?unheard-of=1")
                    fields = refusal["error"].partition(": use")[2].split()
                    usual = {"m": 64, "n": 50257, "k": 768, "device": "l4", "network": "gpt2"}
                    query = "&".join(f"{name}={usual[name]}" for name in usual if name in fields)
                    names |= {f"{route}?{field}" for field in fields}
                    names |= set(keys_of(_get(f"{address}api/{route}?{query}"), f"{route}: "))
            finally:
                server.kill()
        return names

    def python_names(self) -> set[str]:
        command = [sys.executable, "-c", PYTHON_NAMES]
        output = subprocess.check_output(command, cwd=self.folder / "python", text=True)
        return set(output.splitlines())


def _get(address: str) -> Any:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)
