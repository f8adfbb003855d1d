"""Builds the broken and healthy environments of environments.tsv, in FOLDER/envs, conda and projects.

The table is model-labelled. A row's steps are commands separated by ";". The environment starts empty, with
Python 3.11, and the steps run as if it were activated. uv's steps are fixed by date; the others may drift.
"""

import argparse
import csv
import os
import shlex
import subprocess
import sys
from pathlib import Path

PYTHON = "3.11"
SETS = ("development", "held-out")
SUBFOLDERS = {"uv": "envs", "pip": "envs", "conda": "conda", "uv-project": "projects"}


def read_cases(part: str) -> list[dict[str, str]]:
    lines = Path(__file__).with_suffix(".tsv").read_text().splitlines()
    return [
        row for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE) if row["set"] == part
    ]


def home_of(case: dict[str, str], folder: Path) -> Path:
    return folder.absolute() / SUBFOLDERS[case["kind"]] / case["name"]


def prefix_of(kind: str, home: Path) -> Path:
    return home / ".venv" if kind == "uv-project" else home


def create(kind: str, home: Path) -> None:
    """Makes the empty environment. A conda recipe does so itself, in its first step."""
    home.parent.mkdir(parents=True, exist_ok=True)
    find = ["uv", "python", "find", "--system", "--no-project", PYTHON]
    python = subprocess.check_output(find, text=True).strip()
    if kind == "uv":
        subprocess.run(["uv", "venv", "--quiet", "--no-project", "--python", python, home], check=True)
    elif kind == "pip":
        subprocess.run([python, "-m", "venv", home], check=True)
    elif kind == "uv-project":
        options = ["--quiet", "--bare", "--no-workspace", "--name", "project", "--python", f"=={PYTHON}.*"]
        subprocess.run(["uv", "init", *options, home], check=True)
        create("uv", prefix_of(kind, home))


def run_step(kind: str, home: Path, step: str) -> None:
    prefix = prefix_of(kind, home)
    command = shlex.split(step)
    variables = {
        key: value for key, value in os.environ.items() if key not in ("VIRTUAL_ENV", "CONDA_PREFIX")
    }
    variables["CONDA_PREFIX" if kind == "conda" else "VIRTUAL_ENV"] = str(prefix)
    if command[0] == "pip":
        command = [str(prefix / "bin/python"), "-m", *command]
    elif command[0] == "micromamba":
        command += ["--yes", "--quiet", "--prefix", str(prefix)]
    subprocess.run(command, cwd=home if kind == "uv-project" else home.parent, env=variables, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the environments to build (default: all)")
    options = parser.parse_args()
    recipes = {case["name"]: case for case in read_cases(options.set)}
    if unknown := set(options.names) - set(recipes):
        parser.error("no recipe for " + ", ".join(sorted(unknown)))
    status = 0
    for name in options.names or recipes:
        kind = recipes[name]["kind"]
        home = home_of(recipes[name], options.folder)
        if home.exists():
            print(f"{name}: left as it is; delete {home} to rebuild it")
            continue
        try:
            create(kind, home)
            for step in recipes[name]["steps"].split(";"):
                run_step(kind, home, step)
        except subprocess.CalledProcessError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
