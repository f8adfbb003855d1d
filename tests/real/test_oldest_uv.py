"""The tests of `plan`, `setup` and `fix` again, with the oldest uv that gpuready accepts."""

import os
import re
import subprocess
import sys

from support.program import REPOSITORY

SUITES = [
    "setup",
    "source_builds",
    "downloads",
    "stack_choice",
    "requirement_files",
    "uv_settings",
    "setup_safety",
    "setup_passwords",
    "project_formats",
    "other_tools",
    "release_dates",
    "refusals",
    "verification",
    "fix_choice",
    "fix_projects",
    "fix_safety",
]


def test_the_oldest_uv(installed):
    (version,) = re.findall(r'k_oldest_uv = "(.*)"', (REPOSITORY / "src/install/uv_program.cpp").read_text())
    assert f'"uv>={version}"' in (REPOSITORY / "pyproject.toml").read_text()
    path = f"{installed(f'uv=={version}', bare=True)}/bin:{os.environ['PATH']}"
    command = [sys.executable, "-m", "pytest", "-n", "2", *(f"tests/cli/test_{name}.py" for name in SUITES)]
    assert subprocess.run(command, cwd=REPOSITORY, env={**os.environ, "PATH": path}).returncode == 0
