"""Asks a package's build back end for its metadata (PEP 517), in a copy of its folder.

SCRATCH copy TREE                          copies TREE into SCRATCH/tree
SCRATCH metadata FOLDER BACK_END [PATH]... writes SCRATCH/metadata, or SCRATCH/requires if it needs more first
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path
from typing import Any, Sequence  # noqa: UP035 (the project's Python may be 3.8)
from unittest import mock

# Projects keep checkpoints and data sets beside their code, and no build reads those.
LARGEST_FILE = 2 << 20
MOST_OTHER_FILES = 300
SOURCE_ENDINGS = (".py", ".toml", ".cfg", ".txt", ".md", ".in", ".c", ".cc", ".cpp", ".cu", ".h", ".pyx")


def copy_tree(source: Path, copy: Path, top: Path) -> None:
    copy.mkdir()
    others = 0
    for entry in sorted(os.scandir(source), key=lambda found: found.name):
        path, is_source = Path(entry.path), entry.name.endswith(SOURCE_ENDINGS)
        others += not is_source
        if (others > MOST_OTHER_FILES and not is_source) or entry.name in (
            ".git",
            "__pycache__",
            "node_modules",
        ):
            continue
        if not os.access(path, os.R_OK) or path == Path(sys.argv[1]):
            continue
        if entry.is_file():
            if entry.stat().st_size <= LARGEST_FILE:
                shutil.copy(path, copy / entry.name)
        elif entry.is_symlink():
            # A link out of the tree would let the build write there.
            if top in path.resolve().parents:
                (copy / entry.name).symlink_to(os.path.relpath(path.resolve(), source))
        elif entry.is_dir() and not (path / "pyvenv.cfg").exists() and not (path / "conda-meta").exists():
            copy_tree(path, copy / entry.name, top)


def share_history(source: Path, copy: Path) -> None:
    """Versions are often taken from git. The clone reads the real objects, and writes only to itself."""
    if (source / ".git").exists() and shutil.which("git"):
        clone = ["git", "clone", "--quiet", "--shared", "--bare", str(source), str(copy / ".git")]
        for step in (clone, ["git", "config", "core.bare", "false"], ["git", "reset", "--quiet"]):
            if subprocess.run(step, cwd=copy, capture_output=True).returncode:
                break


class TorchStandIn(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Enough of torch for a setup.py that describes CUDA extensions. Nothing is compiled."""

    def __init__(self, mark: Path) -> None:
        self.mark = mark

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        self.mark.write_text("yes")
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: types.ModuleType) -> None:
        setuptools = importlib.import_module("setuptools")
        build = type(
            "BuildExtension", (importlib.import_module("setuptools.command.build_ext").build_ext,), {}
        )
        setattr(build, "with_options", classmethod(lambda kind, **options: kind))  # noqa: B010

        def extension(name: str, sources: list[str], *more: Any, **options: Any) -> Any:
            return setuptools.Extension(name, [str(source) for source in sources])

        known = {
            "__version__": "2.8.0",
            "version": types.SimpleNamespace(cuda="12.8", hip=None),
            "cuda": mock.MagicMock(**{"is_available.return_value": False, "device_count.return_value": 0}),
            "is_available": lambda: False,
            "CUDA_HOME": os.environ.get("CUDA_HOME", "/usr/local/cuda"),
            "ROCM_HOME": None,
            "IS_HIP_EXTENSION": False,
            "BuildExtension": build,
            "CUDAExtension": extension,
            "CppExtension": extension,
        }
        vars(module).update(known, __getattr__=lambda name: mock.MagicMock())


def ask_back_end(scratch: Path, folder: str, name: str, paths: list[str]) -> None:
    os.chdir(scratch / "tree" / folder)
    sys.path[:0] = [os.path.abspath(path) for path in paths]
    sys.meta_path.append(TorchStandIn(scratch / "imports-torch"))
    module, _, inner = name.partition(":")
    back_end: Any = importlib.import_module(module)
    for part in filter(None, inner.split(".")):
        back_end = getattr(back_end, part)
    requires, output = scratch / "requires", scratch / "output"
    if not requires.exists():
        wanted: list[str] = getattr(back_end, "get_requires_for_build_wheel", list)()
        requires.write_text("\n".join(wanted))
        if wanted:
            return
    output.mkdir(exist_ok=True)
    if hasattr(back_end, "prepare_metadata_for_build_wheel"):
        text = (output / back_end.prepare_metadata_for_build_wheel(str(output)) / "METADATA").read_bytes()
    else:
        shutil.unpack_archive(output / back_end.build_wheel(str(output)), output, "zip")
        text = next(output.glob("*.dist-info/METADATA")).read_bytes()
    (scratch / "metadata").write_bytes(text)


def main() -> None:
    scratch, action, arguments = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
    if action == "copy":
        source = Path(arguments[0]).resolve()
        copy_tree(source, scratch / "tree", source)
        share_history(source, scratch / "tree")
    else:
        ask_back_end(scratch, arguments[0], arguments[1], arguments[2:])


if __name__ == "__main__":
    main()
