"""The compilers and libraries of a release: from conda-forge, and two static libraries from Debian."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from archives import TOP

FOLDER = Path(os.environ.get("GPUREADY_TOOLCHAIN") or TOP / "build/toolchain").absolute()
HOST = FOLDER / "host"
NOTICES = FOLDER / "THIRD-PARTY-NOTICES.txt"

COMPILED = ["zlib=1.3.2", "yaml=0.2.5"]
LINKED = ["cli11=2.7", "fmt=12.2", "nlohmann_json=3.12", "tomlplusplus=3.3", "cpp-expected=1.3", *COMPILED]
FROM_DEBIAN = ["libsodium-dev", "libutf8proc-dev"]
DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
TOOLS = [
    *("gxx_linux-64=14.3", "gxx_linux-aarch64=14.3", "sysroot_linux-64=2.28", "sysroot_linux-aarch64=2.28"),
    *("cmake", "ninja", "doctest=2.5"),
]

NO_MICROMAMBA = """\
A release is compiled with conda-forge's GCC, and micromamba, which fetches that, is not on PATH.
It is one file and needs no root. Either follow "Micromamba Installation" in the mamba project's manual,
or, if you have conda: conda install -c conda-forge micromamba"""


def tool(processor: str, name: str) -> Path:
    return HOST / f"bin/{processor}-conda-linux-gnu-{name}"


def glibc_of(processor: str) -> Path:
    return HOST / f"{processor}-conda-linux-gnu/sysroot/lib64"


def create(prefix: Path, platform: str, packages: list[str]) -> None:
    command = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*command, "--platform", platform, "--prefix", str(prefix), *packages], check=True)


def unpack_debian_libraries(processor: str) -> None:
    """Uses package lists of its own, so it needs no root and installs nothing."""
    architecture = DEBIAN_ARCHITECTURES[processor]
    root = FOLDER / "debian" / processor
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lists/partial").mkdir(parents=True)
        apt = [
            "apt-get",
            "-qq",
            f"-oAPT::Architecture={architecture}",
            f"-oAPT::Architectures={architecture}",
        ]
        apt += [f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *FROM_DEBIAN], check=True, cwd=folder)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


def debian_notice(package: str) -> str:
    text = (FOLDER / "debian/x86_64/usr/share/doc" / package / "copyright").read_text("utf-8")
    return f"==== {package.removesuffix('-dev')} ====\n\n{text}"


def notice(package: str) -> str:
    """A package's licence is not installed with it, but stays in micromamba's cache."""
    (installed,) = (HOST / "conda-meta").glob(f"{package}-[0-9]*.json")
    facts = json.loads(installed.read_text())
    files = sorted(Path(facts["extracted_package_dir"], "info/licenses").rglob("*"))
    text = "\n".join(file.read_text("utf-8") for file in files if file.is_file())
    if not text:
        sys.exit(f"{facts['extracted_package_dir']} holds no licence for {package}")
    return f"==== {package} {facts['version']} ({facts['license']}) ====\n\n{text}"


def notices() -> str:
    runtime = (HOST / "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION").read_text()
    parts = [
        "The gpuready program holds code of these libraries.\n",
        *(notice(package.partition("=")[0]) for package in LINKED),
        *map(debian_notice, FROM_DEBIAN),
        f"==== libstdc++ and libgcc (GPL-3.0-or-later WITH GCC-exception-3.1) ====\n\n{runtime}",
    ]
    return "\n".join(parts)


def prepare() -> None:
    stamp, wanted = FOLDER / "packages.txt", "\n".join(TOOLS + LINKED + FROM_DEBIAN)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not shutil.which("micromamba"):
        sys.exit(NO_MICROMAMBA)
    if not shutil.which("apt-get"):
        sys.exit("A release is made on Debian 12, because two static libraries come from its packages.")
    print(f"Installing the toolchain in {FOLDER}", file=sys.stderr)
    stamp.unlink(missing_ok=True)
    create(HOST, "linux-64", TOOLS + LINKED)
    create(FOLDER / "aarch64", "linux-aarch64", COMPILED)
    for processor in DEBIAN_ARCHITECTURES:
        unpack_debian_libraries(processor)
    NOTICES.write_text(notices(), "utf-8")
    stamp.write_text(wanted)
