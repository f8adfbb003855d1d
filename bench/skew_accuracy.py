"""Scores `gpuready check` on Python environments, with their real imports as the oracle.

An environment is broken if importing a package's top level, or one of MAIN_NAMES, raises anything but the
absence of an optional package. `check` has found it if it gives an error. An error about an import is false
if that import succeeds in a process of its own.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path
from typing import Any

MAIN_NAMES = {
    "transformers": ["AutoTokenizer", "AutoModelForCausalLM", "Trainer", "pipeline"],
    "diffusers": ["DiffusionPipeline", "StableDiffusionPipeline"],
    "trl": ["SFTTrainer", "DPOTrainer"],
    "matplotlib": ["pyplot"],
    "statsmodels": ["api"],
}

# One process imports everything, since a process for each package would load torch again and again.
ORACLE = """
import importlib.metadata, importlib.util, json, os, re, sys
main_names, failures = json.loads(sys.argv[1]), {}
def normal(name):
    return re.sub(r"[-_.]+", "_", name).lower()
def succeeds(statement):
    try:
        exec(statement, {})
        return True
    except BaseException as error:
        while error.__cause__ is not None:
            error = error.__cause__
        missing = (error.name or "").split(".")[0] if isinstance(error, ModuleNotFoundError) else ""
        was_usual = missing in ("pkg_resources", "distutils", "imp")
        if not missing or was_usual or importlib.util.find_spec(missing):
            failures[statement] = (type(error).__name__ + ": " + " ".join(str(error).split()))[:160]
        return False
for package in sorted(importlib.metadata.distributions(), key=lambda each: normal(each.name)):
    tops = {f.parts[0].removesuffix(".py") for f in package.files or () if f.suffix == ".py"}
    tops = {top for top in tops if top.isidentifier() and not top.startswith(("_", "test", "doc", "example"))}
    tops.discard("pip")  # setuptools cannot be imported after it
    for top in sorted({top for top in tops if normal(top) == normal(package.name)} or tops):
        if succeeds("import " + top):
            for name in main_names.get(top, ()):
                succeeds("from %s import %s" % (top, name))
print("\\n" + json.dumps(failures), flush=True)
os._exit(0)
"""


def run_python(environment: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [str(environment / "bin/python"), "-I", "-B", *arguments]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)


def real_failures(environment: Path) -> dict[str, str]:
    process = run_python(environment, "-c", ORACLE, json.dumps(MAIN_NAMES))
    if process.returncode != 0:
        return {"all imports": f"Python ended with status {process.returncode}"}
    return dict(json.loads(process.stdout.splitlines()[-1]))


def check_errors(gpuready: str, environment: Path) -> list[dict[str, Any]]:
    target = ["--gpu", "H100", "--driver", "580.65.06"]
    command = [gpuready, "check", "--json", "--no-cache", "--python", str(environment), *target]
    report = json.loads(subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def is_false(finding: dict[str, Any], environment: Path, failures: dict[str, str]) -> bool:
    statements = re.findall(r"`((?:from|import) [\w. ]+)`", " ".join(finding["evidence"]))
    if not statements:
        return not failures
    return statements[0] not in failures and run_python(environment, "-c", statements[0]).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="environments, or folders of them")
    parser.add_argument("--gpuready", required=True)
    parser.add_argument("--oracle-cache", type=Path, help="a JSON file that keeps the real imports' results")
    options = parser.parse_args()
    patterns = ("pyvenv.cfg", "*/pyvenv.cfg", "*/conda-meta", "*/.venv/pyvenv.cfg")
    configs = [path for folder in options.folders for pattern in patterns for path in folder.glob(pattern)]
    cache = options.oracle_cache
    oracle: dict[str, dict[str, str]] = json.loads(cache.read_text()) if cache and cache.exists() else {}
    broken = found = false_errors = 0
    for environment in sorted(config.parent.absolute() for config in configs):
        if str(environment) not in oracle:
            oracle[str(environment)] = real_failures(environment)
            if cache:
                cache.write_text(json.dumps(oracle, indent=1))
        failures = oracle[str(environment)]
        errors = check_errors(options.gpuready, environment)
        wrong = [finding for finding in errors if is_false(finding, environment, failures)]
        is_found = bool(failures) and len(errors) > len(wrong)
        broken += bool(failures)
        found += is_found
        false_errors += len(wrong)
        outcome = "found" if is_found else "MISSED"
        print(f"{environment.name}: {outcome if failures else 'healthy'}")
        for statement, error in list(failures.items())[:4]:
            print(f"    real: {statement}: {error}")
        for finding in errors:
            label = "FALSE" if finding in wrong else "check"
            print(f"    {label}: {finding['id']} {finding['subject']}: {finding['summary']}", flush=True)
    print(f"{len(configs)} environments, {broken} broken, {found} found, {false_errors} false errors")


if __name__ == "__main__":
    main()
