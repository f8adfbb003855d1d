"""Broken environments that real uv makes from an index on loopback."""

import subprocess

from support.environments import BASE_PYTHON, Environment, write

A100 = ("--gpu", "A100", "--driver", "570.86.15")


def files_in(folder):
    """All that an exact undo must restore."""
    state = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        if path.is_symlink():
            content = str(path.readlink())
        else:
            content = None if path.is_dir() else (path.read_bytes(), status.st_mtime_ns)
        state[str(path.relative_to(folder))] = (status.st_mode, content)
    return state


def changes(outcome):
    return {each["name"]: (each["from"], each["to"]) for each in outcome.json["repair"]["changes"]}


class Workshop:
    def __init__(self, world):
        self.world, self.index, self.gpuready = world, world.index, world.gpuready
        self.index.offers_metadata = True
        self.project = world.project
        self.folder = world.folder / "my 環境"

    @property
    def site(self):
        return next(self.folder.glob("lib/*/site-packages"))

    def release(self, name, version, code="", requires=(), date=None, **files):
        module = name.replace("-", "_")
        more = {f"{module}/{key}.py": text for key, text in files.items()}
        return self.index.wheel(name, version, {f"{module}/__init__.py": code, **more}, requires, date=date)

    def skewed_pair(self, user="app", provider="base", dates=True):
        """Release 2.0 of the provider drops a name that the user's only release imports."""
        day = (lambda text: text) if dates else (lambda text: None)
        self.release(provider, "1.0", "old = 1", date=day("2022-01-01"), gone="")
        self.release(provider, "1.1", "old = 1", date=day("2023-01-01"), gone="")
        self.release(provider, "2.0", "new = 1", date=day("2024-01-01"), added="")
        self.release(user, "1.0", f"from {provider} import old", [provider], date=day("2023-02-01"))
        return f"{user}==1.0", f"{provider}==2.0"

    def uv(self, *arguments, cwd=None):
        command = ["uv", "--quiet", *map(str, arguments)]
        return subprocess.run(
            command, env=self.gpuready.environment({}), cwd=cwd or self.world.folder
        ).returncode

    def install(self, *requirements):
        if not self.folder.exists():
            assert self.uv("venv", "--python", BASE_PYTHON, self.folder) == 0
        assert (
            self.uv("pip", "install", "--refresh", "--no-deps", "--python", self.folder, *requirements) == 0
        )

    def in_project(self, **files):
        self.folder = self.project / ".venv"
        self.project.mkdir(exist_ok=True)
        for name, text in files.items():
            write(self.project / name.replace("_", "."), text)

    def arguments(self, *more):
        return (
            "fix",
            "--json",
            "--python",
            self.folder,
            "--torch-index",
            f"{self.index.url}/whl",
            *A100,
            *more,
        )

    def fix(self, *arguments, **variables):
        return self.gpuready(*self.arguments(*arguments), **variables)

    def really_runs(self, statement, **variables):
        environment = Environment.__new__(Environment)
        environment.python = self.folder / "bin/python"
        return environment.really_runs(statement, **variables)

    def repairs(self, statement, *arguments, **variables):
        """The changes of a repair that makes the statement work, and whose undo is exact."""
        top = self.project if self.folder.parent == self.project else self.folder
        before = files_in(top)
        outcome = self.fix("--yes", *arguments, **variables)
        assert outcome.status == 0, outcome
        assert outcome.json["repair"]["applied"] and outcome.json["repair"]["verified"]
        assert self.really_runs(statement) == ""
        assert self.fix("--undo", UV_OFFLINE=1, PATH="/nowhere").status == 0
        assert files_in(top) == before
        return changes(outcome)

    def refuses(self, *arguments, cause="no-repair", **variables):
        """The text of the finding with which `fix --yes` leaves everything as it is."""
        before = files_in(self.folder)
        outcome = self.fix("--yes", *arguments, **variables)
        assert (outcome.status, outcome.json["repair"]["applied"]) == (1, False), outcome
        assert files_in(self.folder) == before
        return outcome.finding(cause)["text"]
