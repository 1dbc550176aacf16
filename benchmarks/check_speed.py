"""Times `crdgate check` on a folder that holds crds/ and manifests/. docs/performance.md explains the method."""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from workload import generate, write_json_schemas

BASELINE = "PyYAML CSafeLoader, reading only"
READ_ONLY = """
import pathlib, sys, yaml
yaml.CSafeLoader.add_constructor("tag:yaml.org,2002:value", yaml.CSafeLoader.construct_yaml_str)  # a bare =
for folder in sys.argv[1:]:
    for file in pathlib.Path(folder).rglob("*"):
        if file.suffix in (".yaml", ".yml", ".json"):
            list(yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
"""


@dataclass
class Contender:
    name: str
    command: list[str]
    one_core: bool
    exit_codes: tuple[int, ...] = (0, 1)  # 1 means that it found errors, which is still a complete run
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def label(self) -> str:
        return f"{self.name}, {'one core' if self.one_core else 'all cores'}"

    def run(self, workload: Path) -> str:
        """Runs once with an empty cache, notes the time and memory, and returns the output."""
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                self.command,
                cwd=workload,
                env=os.environ | {"XDG_CACHE_HOME": cache},
                stdout=output,
                preexec_fn=pin_to_one_core if self.one_core else None,
            )
            _, status, usage = os.wait4(process.pid, 0)
            self.seconds.append(time.perf_counter() - started)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode not in self.exit_codes:
                sys.exit(f"{self.name} exited with {process.returncode}, so there is nothing to time")
            self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
            output.seek(0)
            return output.read().decode()


def pin_to_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def contenders(workload: Path, scratch: Path) -> list[Contender]:
    check = [sys.executable, "-m", "crdgate", "check", "manifests", "--crds", "crds", "--format", "json"]
    found = [
        Contender("crdgate check", check, one_core=True),
        Contender("crdgate check", check, one_core=False),
        Contender(BASELINE, [sys.executable, "-c", READ_ONLY, "crds", "manifests"], one_core=True, exit_codes=(0,)),
    ]
    if kubeconform := shutil.which("kubeconform"):
        write_json_schemas(workload / "crds", scratch)
        # Naming a location replaces kubeconform's default one, so it downloads nothing.
        location = f"{scratch}/{{{{.Group}}}}_{{{{.ResourceKind}}}}_{{{{.ResourceAPIVersion}}}}.json"
        command = [kubeconform, "-schema-location", location, "-summary", "manifests"]
        found += [Contender("kubeconform", command, one_core) for one_core in (True, False)]
    return found


def measure(workload: Path, scratch: Path, rounds: int) -> None:
    entrants = contenders(workload, scratch)
    # An untimed round fills the page cache, and shows how much work each program really did.
    outputs = {entrant.name: entrant.run(workload) for entrant in entrants}
    summary = json.loads(outputs["crdgate check"])["summary"]
    if not summary["checked"]:
        sys.exit("crdgate checked no object, so there is nothing to time")
    for entrant in entrants:
        entrant.seconds.clear()
    for _ in range(rounds):  # taking turns spreads a busy moment over all of them
        for entrant in entrants:
            entrant.run(workload)

    print(f"Python {platform.python_version()}, {platform.machine()}, {len(os.sched_getaffinity(0))} cores")
    print("crdgate:", ", ".join(f"{count} {name}" for name, count in summary.items()))
    if "kubeconform" in outputs:
        print("kubeconform:", outputs["kubeconform"].splitlines()[-1])
    print_table(entrants, summary["checked"], rounds)


def print_table(entrants: list[Contender], manifests: int, rounds: int) -> None:
    reference = statistics.median(entrants[0].seconds)
    print(f"\n| Program | Seconds: median of {rounds} (range) | Manifests a second | Time ÷ first row | Peak MiB |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for entrant in entrants:
        median = statistics.median(entrant.seconds)
        seconds = f"{median:.2f} ({min(entrant.seconds):.2f} to {max(entrant.seconds):.2f})"
        figures = f"{manifests / median:,.0f} | {median / reference:.2f} | {entrant.peak_bytes / 2**20:.0f}"
        print(f"| {entrant.label} | {seconds} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: one generated from examples/")
    parser.add_argument("--count", type=int, default=10_000, help="manifests to generate (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each program (default: %(default)s)")
    options = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("pinning a program to one core needs Linux")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.folder and not all((options.folder / name).is_dir() for name in ("crds", "manifests")):
        parser.error(f"{options.folder} must hold the folders crds/ and manifests/")
    with tempfile.TemporaryDirectory() as scratch:
        workload = options.folder or generate(Path(scratch, "workload"), options.count)
        measure(workload, Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
