"""Every source of a training stack on loopback, with the real file names and metadata but tiny contents."""

import functools
import importlib.metadata
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from support.environments import BASE_PYTHON, SERIES, Environment, library, write
from support.program import REPOSITORY

CP = "cp" + SERIES.replace(".", "")
KERNELS = {
    "flash-attn": ["flash_attn_2_cuda"],
    "causal-conv1d": ["causal_conv1d_cuda"],
    "apex": ["amp_C", "fused_layer_norm_cuda"],
}
REPOSITORIES = {
    "flash-attn": "Dao-AILab/flash-attention",
    "causal-conv1d": "Dao-AILab/causal-conv1d",
    "mamba-ssm": "state-spaces/mamba",
}
MAMBA_EXTRA = [
    "Provides-Extra: causal-conv1d",
    "Requires-Dist: causal-conv1d>=1.2.0; extra == 'causal-conv1d'",
]

# How both back ends below finish a wheel.
END_OF_BACKEND = """\
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        paths = [*wheel.namelist(), f"{info}/RECORD"]
        wheel.writestr(paths[-1], "".join(f"{path},,\\n" for path in paths))
    return file

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build_wheel(folder, editable=True)
"""

# Like the real setup.py files, it needs torch even to tell its metadata. It notes each build in $BUILDS.
BACKEND = (
    """
import json, os, subprocess, sys, time, zipfile
from pathlib import Path
from torch import version as torch

def build_wheel(folder, config_settings=None, metadata_directory=None, editable=False):
    name, version, kernels = json.loads(Path("package.json").read_text())
    calls = os.environ.get("PYTORCH_NVCC", "true") + " -O3 -gencode arch=compute_75,code=sm_75 -c 'a b.cu'"
    nvcc = subprocess.run(calls, shell=True, capture_output=True, text=True).stdout.splitlines()
    with open(os.environ["BUILDS"], "a") as builds:
        print(json.dumps({**os.environ, "name": name, "torch": torch.__version__, "nvcc": nvcc}), file=builds)
    time.sleep(int(os.environ.get("BUILD_SECONDS", 0)))
    if "BUILD_ERROR" in os.environ:
        sys.exit(os.environ["BUILD_ERROR"])
    info, file = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(Path(folder, file), "w") as wheel:
        if editable:
            wheel.writestr(f"{name}.pth", os.getcwd())
        else:
            wheel.writestr(f"{name}/__init__.py", f"torch = {torch.__version__!r}")
        for module in kernels if name != "apex" or os.environ.get("APEX_CUDA_EXT") == "1" else []:
            wheel.write(module)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n")
"""
    + END_OF_BACKEND
)


@functools.cache
def kernel_files(name):
    with tempfile.TemporaryDirectory() as folder:
        return {f"{m}.so": library(Path(folder, f"{m}.so")).read_bytes() for m in KERNELS.get(name, [])}


def source_tree(name, version):
    kernels = kernel_files(name)
    return {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": BACKEND,
        "package.json": json.dumps([name.replace("-", "_"), version, list(kernels)]),
        **kernels,
    }


# A back end that needs nothing from an index. It notes each question in $ASKED, with its variables.
PLAIN_BACKEND = (
    """
import json, os, zipfile
from pathlib import Path

def build_wheel(folder, config_settings=None, metadata_directory=None, editable=False):
    name, requires = json.loads(Path("package.json").read_text())
    module = name.replace("-", "_")
    info, file = f"{module}-1.0.dist-info", f"{module}-1.0-py3-none-any.whl"
    Path("built-here").touch()
    if "ASKED" in os.environ:
        with open(os.environ["ASKED"], "a") as asked:
            print(json.dumps({**os.environ, "folder": os.getcwd()}), file=asked)
    extras = {line.split("'")[1] for line in requires if "extra ==" in line}
    headers = [f"Requires-Dist: {line}" for line in requires] + [f"Provides-Extra: {name}" for name in extras]
    with zipfile.ZipFile(Path(folder, file), "w") as wheel:
        if editable:
            wheel.writestr(f"{module}.pth", os.getcwd())
        else:
            wheel.write(f"{module}/__init__.py")
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0", *headers]
        wheel.writestr(f"{info}/METADATA", "\\n".join(metadata) + "\\n")
"""
    + END_OF_BACKEND
)
PLAIN_BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def package_files(name, requires=(), dynamic=False, more=""):
    """A package whose pyproject.toml lists `requires`, or leaves them to its back end."""
    listed = (
        'dynamic = ["dependencies", "optional-dependencies"]'
        if dynamic
        else f"dependencies = {json.dumps(requires)}"
    )
    return {
        "pyproject.toml": f'{PLAIN_BUILD_SYSTEM}[project]\nname = "{name}"\nversion = "1.0"\n'
        f"{listed}\n{more}",
        "backend.py": PLAIN_BACKEND,
        "package.json": json.dumps([name, requires]),
        f"{name.replace('-', '_')}/__init__.py": "",
    }


def write_files(folder, files):
    for name, content in files.items():
        write(folder / name, content)
    return folder


def nvcc_script(version):
    return (
        f'#!/bin/sh\n[ "$1" = --version ] && echo "release {version}, V{version}.1" || printf "%s\\n" "$@"\n'
    )


class World:
    def __init__(self, gpuready, index, folder):
        self.gpuready, self.index, self.folder = gpuready, index, folder
        self.project = gpuready.home / "my project"
        self.data = shutil.copytree(REPOSITORY / "tests/support/any_size", folder / "data")
        self.sources(**{name: f"{index.url}/{name}" for name in ("makers", "astral", "mjun0812")})
        for name in ("flash-attn", "causal-conv1d", "mamba-ssm", "transformer-engine-torch", "apex"):
            self.override(f"disk-{name}", f"[extension.{name}.build]\ndisk_gib = 0\njob_gib = 1\n")
        self.override("git-apex", f'[extension.apex.build.git]\nurl = "file://{folder}/absent"\n')
        tools = "setuptools wheel packaging ninja psutil pybind11 einops triton transformers regex six numpy"
        for name in tools.split():
            index.wheel(name, "99.0")
        for version, cuda in (("2.14.1", "13.0"), ("2.13.0", "13.0"), ("2.10.0", "12.8"), ("2.8.0", "12.8")):
            index.torch(version, cuda)
        gpuready.variables.update(
            UV_DEFAULT_INDEX=f"{index.url}/simple",
            UV_PYTHON_DOWNLOADS="never",
            GPUREADY_DATA=self.data,
            BUILDS=write(folder / "builds", ""),
        )

    def override(self, name, text):
        write(self.data / f"{name}.toml", text)

    def sources(self, **urls):
        for name, url in urls.items():
            self.override(f"source-{name}", f'[wheel_source.{name}]\nurl = "{url}"\n')

    def arguments(self, command, *arguments):
        place = ("--dir", self.project, "--python", BASE_PYTHON, "--torch-index", f"{self.index.url}/whl")
        return command, "--json", *place, "--glibc", "2.36", *arguments

    def __call__(self, command, *arguments, **variables):
        return self.gpuready(*self.arguments(command, *arguments), **variables)

    @property
    def builds(self):
        return [json.loads(line) for line in (self.folder / "builds").read_text().splitlines()]

    @property
    def files(self):
        return {path.name: path.read_bytes() for path in self.project.iterdir() if path.is_file()}

    @property
    def installed(self):
        return sorted(path.name[:-10] for path in self.project.glob(".venv/lib/*/site-packages/*.dist-info"))

    def really_runs(self, code):
        return Environment(self.project / ".venv").really_runs(code)

    def serve_real_setuptools(self):
        real = importlib.metadata.distribution("setuptools")
        files = {
            str(f): f.read_binary()
            for f in real.files
            if f.suffix != ".pyc" and ".dist-info" not in f.parts[0]
        }
        files["setuptools-100.0.dist-info/entry_points.txt"] = real.read_text("entry_points.txt")
        self.index.wheel("setuptools", "100.0", files)
        for name in ("wheel", "packaging"):
            self.index.wheel(name, "100.0", {f"{name}_placeholder.py": ""})

    def uv(self, *arguments, **variables):
        environment = self.gpuready.environment(variables)
        return subprocess.run(["uv", *arguments], cwd=self.project, env=environment).returncode

    def toolkit(self, version):
        """Flags and variables for a machine whose only toolkit is this one."""
        home = self.folder / f"cuda {version}"
        write(home / "bin/nvcc", nvcc_script(version)).chmod(0o755)
        self.gpuready.variables["CUDA_HOME"] = home
        return "--toolkit", version

    def torch_build(self, version, cuda):
        tag = "cu" + cuda.replace(".", "")
        self.index.torch(f"{version}+{tag}", cuda, under=f"whl/{tag}")

    def sdist(self, name, version, files=None):
        stem = f"{name.replace('-', '_')}-{version}"
        path = write(self.index.folder / "simple" / name / f"{stem}.tar.gz", b"")
        info = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\nDynamic: requires-dist\n"
        with tarfile.open(path, "w:gz") as archive:
            for member, content in {**(files or source_tree(name, version)), "PKG-INFO": info}.items():
                data = content if isinstance(content, bytes) else content.encode()
                header = tarfile.TarInfo(f"{stem}/{member}")
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
        self.index.publish(path)

    def git_repository(self, name, files):
        folder = write_files(self.folder / name, files)
        git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            subprocess.run([*git, *step], check=True)
        return folder

    def repository(self, setting, files):
        folder = self.git_repository(setting, files)
        revision = subprocess.check_output(["git", "-C", folder, "rev-parse", "HEAD"], text=True).strip()
        self.override(
            f"made-{setting}",
            f'[extension.{setting}.git]\nurl = "file://{folder}"\nrevision = "{revision}"\n',
        )

    def extension_wheel(self, name, version, under, tag, requires=("torch",)):
        files = {f"{name.replace('-', '_')}/__init__.py": "", **kernel_files(name)}
        headers = MAMBA_EXTRA if name == "mamba-ssm" else []
        return self.index.wheel(name, version, files, requires, under=under, tag=tag, headers=headers)

    def makers_wheel(self, name, version, torch, cuda="12"):
        """Renamed after the build, so its metadata has neither the local version nor the torch."""
        built = self.extension_wheel(name, version, "unlisted", f"{CP}-{CP}-linux_x86_64")
        file = built.name.replace(version, f"{version}+cu{cuda}torch{torch}cxx11abiTRUE")
        folder = self.index.folder / "makers" / REPOSITORIES[name] / f"releases/download/v{version}"
        write(folder / file, built.read_bytes())

    def astral_wheel(self, name, version, torch, cuda, platform="x86_64", requires=()):
        under, tag = "astral/cu" + cuda.replace(".", ""), f"{CP}-{CP}-manylinux_2_24_{platform}"
        self.extension_wheel(
            name, f"{version}+cu.{cuda}.torch.{torch}", under, tag, [f"torch=={torch}.*", *requires]
        )

    def training_hub(self):
        wanted = ("flash-attn>=2.8", "mamba-ssm[causal-conv1d]>=2.2.5", "bitsandbytes>=0.47.0")
        requires = ["torch>=2.6.0", *(f'{text}; extra == "cuda"' for text in wanted)]
        self.index.wheel("training-hub", "0.11.2", requires=requires, headers=["Provides-Extra: cuda"])
        with tempfile.TemporaryDirectory() as folder:
            built = library(Path(folder, "lib.so")).read_bytes()
        files = {f"bitsandbytes/libbitsandbytes_cuda{cuda}.so": built for cuda in (126, 128, 130)}
        self.index.wheel("bitsandbytes", "0.50.2", files={"bitsandbytes/__init__.py": "", **files})
        for name, version in (
            ("flash-attn", "2.8.3.post2"),
            ("flash-attn", "2.8.3"),
            ("mamba-ssm", "2.3.1"),
            ("causal-conv1d", "1.7.0"),
        ):
            self.sdist(name, version)


def planned(outcome):
    return {package["name"]: package for package in outcome.json["plan"]["packages"]}


def sources_of(outcome, *names):
    return [(planned(outcome)[name]["version"], planned(outcome)[name]["source"]) for name in names]
