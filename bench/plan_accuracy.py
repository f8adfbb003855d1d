"""Scores `gpuready plan` on checkouts of the repositories in repositories.tsv, against uv as an oracle.

A plan is right if it changes nothing, its torch suits the target, it has what the project declares, and uv
finds its versions consistent. A refusal is right if plain uv does no better and the first fix works. A
project that needs a host or submodule that is not here is unreachable, and one that the oracle cannot read is
unscored; both are counted apart.

Needs Python 3.11, packaging, and uv and Pythons 3.9 to 3.13 on PATH. It runs the projects' setup.py files.
"""

import argparse
import collections
import hashlib
import itertools
import json
import os
import re
import shlex
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import plan_oracle as oracle
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from plan_oracle import TIMED_OUT, Declared, Table, Unreadable, applies, run

TORCH_INDEX = "https://download.pytorch.org/whl"
PYTHONS = ("3.12", "3.11", "3.10", "3.13", "3.9")
DEPENDENCY_FILE = re.compile(
    r"(^|/)((pyproject|pixi|uv)\.toml|setup\.(py|cfg)|[^/]*\.lock|env[^/]*\.ya?ml)$|(req|constraint).*\.(txt|in)$"
)
PLAN, REFUSAL, WRONG = "right (plan)", "right (refusal)", "wrong"
UNREACHABLE, UNSCORED = "unreachable", "unscored"


def files_of(root: Path) -> list[Path]:
    return [path for path in root.rglob("*") if path.relative_to(root).parts[0] != ".git"]


def fingerprint(root: Path) -> set[tuple[str, str]]:
    def digest(path: Path) -> str:
        if path.is_symlink():
            return os.readlink(path)
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

    return {(str(path.relative_to(root)), digest(path)) for path in files_of(root)}


def copy_checkout(checkout: Path, copy: Path, replacements: dict[str, str]) -> Path:
    shutil.copytree(checkout, copy, symlinks=True)
    for path in files_of(copy):
        if DEPENDENCY_FILE.search(str(path.relative_to(copy))) and path.is_file() and not path.is_symlink():
            data = path.read_bytes()
            for old, new in replacements.items():
                data = data.replace(old.encode(), new.encode())
            path.write_bytes(data)
    return copy


def use_git_mirrors(folder: Path) -> dict[str, str]:
    """Sends GitHub's addresses to the folder, and returns the commits that stand in for incomplete ones."""
    count = int(os.environ.get("GIT_CONFIG_COUNT", "0"))
    for prefix in ("https://github.com/", "ssh://git@github.com/", "git@github.com:"):
        os.environ[f"GIT_CONFIG_KEY_{count}"] = f"url.{folder.resolve()}/.insteadOf"
        os.environ[f"GIT_CONFIG_VALUE_{count}"] = prefix
        count += 1
    os.environ.update(GIT_CONFIG_COUNT=str(count), UV_NO_GITHUB_FAST_PATH="1")
    words = (folder / "stand-ins.txt").read_text().split() if (folder / "stand-ins.txt").exists() else []
    return dict(zip(words[::2], words[1::2], strict=True))


def names_in(text: str) -> set[str]:
    return {canonicalize_name(word.rstrip(".")) for word in re.findall(r"[\w./-]+", text)}


def is_left_out(name: str, url: str | None, plan: Table) -> bool:
    # An extra or a group that is left out often has a package's name.
    whole = re.compile(r"(?i)\W*(the )?((extras?|groups?)\s|[\w`'-]+ (extra|group)\b)")
    entries = [entry for entry in plan.get("left_out", []) if not whole.match(entry)]
    aliases = {name, "pytorch"} if name == "torch" else {name}
    return any(aliases & names_in(entry) or (url and url in entry) for entry in entries)


def first_fix(report: Table, stderr: str) -> str | None:
    commands = [fix.get("command") or "" for f in report.get("findings", []) for fix in f.get("fix") or []]
    commands += [] if report else re.findall(r"`([^`]+)`", stderr)
    return next((c for c in commands if c.startswith(("gpuready plan ", "gpuready setup "))), None)


def empty_submodules(root: Path) -> list[str]:
    text = (root / ".gitmodules").read_text() if (root / ".gitmodules").exists() else ""
    return [path for path in re.findall(r"path\s*=\s*(\S+)", text) if not any((root / path).glob("*"))]


@dataclass
class Trial:
    """One checkout: gpuready works in one copy, and the oracle in another."""

    arguments: argparse.Namespace
    copy: Path
    oracle_copy: Path
    out: Path
    seconds: float = 0
    python: str = "-"
    torch: str = "-"

    def plan(self, label: str, words: list[str]) -> tuple[int, Table, str, float]:
        given = self.arguments
        command = [given.gpuready, "plan", "--json", "--gpu", given.gpu, "--driver", given.driver]
        command += ["--torch-index", given.torch_index] if given.torch_index else []
        start = time.perf_counter()
        status, out, err = run(command + words, self.copy, given.time_limit)
        seconds = time.perf_counter() - start
        (self.out / f"{label}.json").write_text(out)
        (self.out / f"{label}.stderr").write_text(err)
        try:
            return status, json.loads(out), err, seconds
        except ValueError:
            return status, {}, err, seconds

    def judge(self) -> tuple[str, str]:
        before = fingerprint(self.copy)
        status, report, stderr, self.seconds = self.plan("report", [])
        if status not in (0, 1, 2):
            return WRONG, stderr if status == TIMED_OUT else f"status {status}"
        if changed := before ^ fingerprint(self.copy):
            return WRONG, f"changed {min(changed)[0]}"
        if (status < 2 and not report) or (status == 0 and not report.get("plan")):
            return WRONG, f"status {status} without a report or plan"
        try:
            if status == 0:
                return self.judge_plan(report)
            declared = Declared(self.oracle_copy, oracle.interpreter("3.11") or "3.11").read()
            return self.judge_refusal(declared, report, stderr)
        except (Unreadable, OSError, ValueError) as error:
            return UNSCORED, str(error)

    def judge_plan(self, report: Table) -> tuple[str, str]:
        self.python = ".".join(report["plan"]["python"].split(".")[:2])
        plan = report["plan"] | {"python": self.python}
        planned: dict[str, str] = {canonicalize_name(p["name"]): p["version"] for p in plan["packages"]}
        if not planned.get("torch") or not plan.get("cuda"):
            return WRONG, "no CUDA build of torch"
        label = "cu" + "".join(plan["cuda"].split(".")[:2])
        own_index = plan.get("torch_index") or "+" in planned["torch"]
        for name in oracle.TORCH_FAMILY:
            if planned.get(name) and "+" not in planned[name]:
                planned[name] += f"+{label}"
        self.torch = planned["torch"]
        if fault := oracle.unsuitable(oracle.cuda_of(planned), self.arguments.gpu, self.arguments.driver):
            return WRONG, fault

        declared = Declared(self.oracle_copy, oracle.interpreter(self.python) or "3.11").read()
        if not oracle.allows_python(declared.python, self.python) and not is_left_out("python", None, plan):
            return WRONG, f"the project needs Python {declared.python}"
        overrides = [Requirement(line) for line in declared.settings.get("override-dependencies", [])]
        excluded = set(map(canonicalize_name, declared.settings.get("exclude-dependencies", [])))
        wanted = [r for r in declared.requirements if applies(r, self.python)]
        ranges: dict[str, SpecifierSet] = collections.defaultdict(SpecifierSet)
        left_out = set()
        for requirement in wanted + [c for c in declared.constraints if canonicalize_name(c.name) in planned]:
            name = canonicalize_name(requirement.name)
            for rule in [r for r in overrides if canonicalize_name(r.name) == name] or [requirement]:
                if name in excluded or not applies(rule, self.python):
                    continue
                version = planned.get(name)
                free = name in declared.local or rule.url or requirement.url
                if version is not None and free:
                    continue
                if version and rule.specifier.contains(version, prereleases=True):
                    ranges[name] &= rule.specifier
                elif is_left_out(name, requirement.url, plan):
                    left_out.add(name)
                else:
                    return WRONG, f"{rule} is declared, but the plan has {version or 'none'}"

        index = f"{(self.arguments.torch_index or TORCH_INDEX).rstrip('/')}/{label}" if own_index else None
        kept = [r for r in wanted if canonicalize_name(r.name) not in left_out]
        versions, trusted, error = oracle.resolve_pins(declared, kept, plan, index)
        (self.out / "oracle.txt").write_text(error or json.dumps(versions, indent=0))
        if error:
            return UNSCORED if oracle.NO_NETWORK.search(error) else WRONG, f"uv rejects the plan: {error}"
        if missing := [n for n in versions if n not in planned and not is_left_out(n, None, plan)]:
            return WRONG, f"the planned packages also need {', '.join(missing)}"
        if oracle.cuda_of(versions) != oracle.cuda_of(planned):
            return WRONG, f"that torch is for CUDA {oracle.cuda_of(versions)}, not {plan['cuda']}"

        warnings = [f for f in report["findings"] if f["severity"] == "warning"]
        warned = names_in(" ".join(t for f in warnings for t in (f["subject"], f["summary"], *f["evidence"])))
        for name in sorted({canonicalize_name(r.name) for r in wanted} & ranges.keys() - warned):
            if oracle.is_stale(name, planned[name], ranges[name], self.torch):
                return WRONG, f"{name} {planned[name]} is years out of date, with no warning"
        notes = [f"{len(wanted)} declared, {len(planned)} planned"]
        notes += [f"{len(left_out)} left out: {', '.join(sorted(left_out))}"] if left_out else []
        notes += [f"metadata not checked: {', '.join(trusted)}"] if trusted else []
        return PLAN, "; ".join(notes)

    def judge_refusal(self, declared: Declared, report: Table, stderr: str) -> tuple[str, str]:
        findings = report.get("findings", [])
        said = next((f["id"] for f in findings if f["severity"] == "error"), "status 2")
        hosts = json.dumps(
            [[f["subject"], f["evidence"]] for f in findings if f["id"] == "index-unreachable"]
        )
        failures = []
        for python in (p for p in PYTHONS if oracle.allows_python(declared.python, p)):
            versions, error = oracle.resolve_plainly(declared, python)
            fault = error or oracle.unsuitable(
                oracle.cuda_of(versions), self.arguments.gpu, self.arguments.driver
            )
            failures.append(f"Python {python}: {fault or versions}")
            (self.out / "oracle.txt").write_text("\n".join(failures))
            if not fault:
                return WRONG, f"{said}, but uv resolves torch {versions['torch']} on Python {python}"
        absent = empty_submodules(self.copy)
        named = [folder for folder in absent if folder in json.dumps(findings) + stderr]
        for failure in failures:
            if named and any(folder in failure for folder in absent):
                return UNREACHABLE, f"{named[0]} is an empty submodule"
            for host in re.findall(r"(?:https?|ssh)://(?:git@)?([\w.-]+)", failure):
                if oracle.NO_NETWORK.search(failure) and host in hosts:
                    return UNREACHABLE, host
        fix = first_fix(report, stderr)
        if fix is None:
            return WRONG, f"{said}, with no command to go on"
        words = itertools.takewhile(lambda w: w not in ("&&", "||", "|", ";", "#"), shlex.split(fix)[2:])
        rest = re.sub(r"\0--(gpu|driver|torch-index)[\0=][^\0]*", "", "".join(f"\0{w}" for w in words))
        rest = rest.replace("\0~/", f"\0{Path.home()}/")
        status = self.plan("fix", [w for w in rest.split("\0")[1:] if w not in ("--yes", "-y", "--json")])[0]
        return (WRONG, f"{said}; status {status} from {fix}") if status else (REFUSAL, f"{said}; {fix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuready", type=lambda name: os.path.abspath(shutil.which(name) or name))
    parser.add_argument("checkouts", type=Path, help="a folder with one checkout in each subfolder")
    parser.add_argument("--gpu", default="H100", choices=oracle.OLDEST_CUDA)
    parser.add_argument("--driver", default="570.86.15")
    parser.add_argument(
        "--git-mirrors",
        type=Path,
        help="GitHub's repositories as OWNER/NAME; its stand-ins.txt may pair pinned commits with others",
    )
    parser.add_argument("--torch-index", help=f"a mirror of {TORCH_INDEX}")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="OWNER+NAME, OWNER/NAME or NAME")
    parser.add_argument("--out", type=Path, help="where reports are kept (default: a new temporary folder)")
    parser.add_argument("--time-limit", type=float, default=600, help="seconds for one plan")
    arguments = parser.parse_args()

    checkouts = sorted(path for path in arguments.checkouts.iterdir() if path.is_dir())
    if arguments.only:
        only = {name.replace("/", "+") for name in arguments.only}
        checkouts = [path for path in checkouts if only & {path.name, path.name.partition("+")[2]}]
        if unknown := only - {n for path in checkouts for n in (path.name, path.name.partition("+")[2])}:
            parser.error(f"no checkout is named {', '.join(sorted(unknown))}")
    if absent := [series for series in PYTHONS if not oracle.interpreter(series)]:
        parser.error(f"uv finds no Python {', '.join(absent)}")
    replacements = use_git_mirrors(arguments.git_mirrors) if arguments.git_mirrors else {}
    if arguments.torch_index:
        for index in (TORCH_INDEX, "https://download-r2.pytorch.org/whl"):
            replacements[index] = arguments.torch_index.rstrip("/")
        if not oracle.answers(arguments.torch_index):
            parser.error(f"{arguments.torch_index} does not answer")
    out = arguments.out or Path(tempfile.mkdtemp(prefix="plan-accuracy-"))

    totals: collections.Counter[str] = collections.Counter()
    for checkout in checkouts:
        kept = out / checkout.name
        kept.mkdir(parents=True, exist_ok=True)
        for name in ("fix.json", "fix.stderr", "oracle.txt"):
            (kept / name).unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            copies = [copy_checkout(checkout, Path(scratch, s, checkout.name), replacements) for s in "ab"]
            trial = Trial(arguments, copies[0], copies[1], kept)
            verdict, reason = trial.judge()
        totals[verdict] += 1
        result = {"verdict": verdict, "seconds": round(trial.seconds, 2), "reason": reason}
        (kept / "result.json").write_text(json.dumps(result | {"python": trial.python, "torch": trial.torch}))
        columns = f"{checkout.name:44} {verdict:15} {trial.seconds:6.1f} s  {trial.python:4} {trial.torch:13}"
        print(columns, " ".join(reason.split())[:160], flush=True)
    right = totals[PLAN] + totals[REFUSAL]
    print(", ".join(f"{totals[v]} {v}" for v in (PLAN, REFUSAL, WRONG, UNREACHABLE, UNSCORED)))
    print(f"{right} of {right + totals[WRONG]} right. The reports are in {out}")


if __name__ == "__main__":
    main()
