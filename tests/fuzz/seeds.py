"""python3 -m fuzz.seeds FOLDER, from tests/: writes valid inputs and a dictionary for each fuzz target."""

import gzip
import io
import json
import re
import struct
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib

from support.environments import CHECK_NEW_ABI, TORCH_INIT, WARN, fatbin, library, write
from support.job_mistakes import HEALTHY, MISTAKES
from support.job_scripts import SHELL_PROGRAMS
from support.model_configs import configs

TOP = Path(__file__).resolve().parents[2]
STORED = TOP / "tests/stored"
KERNELS = fatbin("sm_80 sm_90a compute_90", "sm_100f", "sm_80 sm_90a compute_90")


def elf():
    small = ["-s", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        versions = "V1 { global: one; }; V2 { global: two; _Z*; } V1;"
        base = library(folder / "liba.so", ["one", "two", WARN], versions=versions, flags=small)
        user = {"uses": ["one", WARN, CHECK_NEW_ABI], "needs": [base]}
        library(folder / "libb.so", ["three"], runpath="$ORIGIN", kernels=KERNELS, flags=small, **user)
        library(folder / "libc.so", ["four"], rpath="/x", flags=[*small, "-Wl,--hash-style=sysv"], **user)
        library(folder / "libd.so", flags=small, **user)
        return [path.read_bytes() for path in sorted(folder.glob("*.so"))], [".nv_fatbin", "S_", "S0_", "T_"]


def fatbins():
    cubin = b"\x7fELF.shstrtab\0\0\0"
    return [KERNELS, fatbin("sm_52")[:-16] + cubin, fatbin("sm_75") + bytes(24) + KERNELS], [".text."]


def ld_cache():
    paths = [b"/lib/libc.so.6", b"/usr/lib/libcuda.so.1", b"/lib/glibc-hwcaps/x86-64-v3/libm.so.6"]
    entries, strings = b"", b""
    for path, flags, tuned in zip(paths, [0x303, 0xA03, 0x303], [0, 0, 1 << 62], strict=True):
        at = 48 + 24 * len(paths) + len(strings)
        entries += struct.pack("<IIIIQ", flags, at + path.rindex(b"/") + 1, at, 0, tuned)
        strings += path + b"\0"
    new = struct.pack("<20sII20x", b"glibc-ld.so.cache1.1", len(paths), len(strings)) + entries + strings
    return [new, struct.pack("<12sI16x", b"ld.so-1.7.0", 1) + new], []


def pci_config():
    config = bytearray(4096)
    config[0x34], config[0x40], config[0x41], config[0x50] = 0x40, 0x01, 0x50, 0x10
    struct.pack_into("<I", config, 0x100, 0x1481_0001)
    struct.pack_into("<IHH", config, 0x148, 0x0001_000D, 0x5F, 0x1D)
    return [bytes(config[:length]) for length in (64, 256, 512, 4096)], []


def version():
    seeds = ["1.0\n1.0.0+cu128\n1!0.1", "2.8.0a0+git.5\n2.8rc1.post2.dev3\nv2.8-1", "570.86.15\n12.8\n2.*"]
    words = "alpha beta preview pre rc post rev dev .* .0 + ! 9223372036854775807 4294967296"
    return seeds, words.split()


def metadata():
    seeds = [
        "Name: Foo_Bar\nVersion: 1.0\nRequires-Dist: torch (>=2,<3)\n ; extra == 'a'\n\nText",
        "numpy<2\n\n[gpu:python_version < '3.12']\ntorch[opt]==2.7.*\n",
        '"a,b.so",sha256=x,12',
        "home = /usr/bin\n[global]\nindex-url: https://example.org/simple\n  more\n",
        "-r a.txt\n--index-url=https://example.org\n-e ./x # why\ntorch==2.8 \\\n  --hash=sha256:00\n",
        "x[a,b] @ https://example.org/x.whl ; os_name == 'posix'",
        "python_version >= '3.9' and ('arch' not in platform_machine or extra == \"A_b\")",
        "https://example.org/flash_attn-2.8%2Bcu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl#sha256=0",
        "uv-0.9-py3-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
        "<a href=\"../a-1-py3-none-any.whl?a&amp;b#sha256=00\">a</a><a href='//host/b' data-yanked>b</a>",
    ]
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as wheel:
            for name in ("uv/__init__.py", "uv.data/scripts/uv"):
                wheel.writestr(zipfile.ZipInfo(name), "program " * 9, method)
        seeds.append(archive.getvalue())
    words = "=== ~= != <= .* platform_release sys.platform --constraint --find-links --extra-index-url \u3000"
    return seeds, words.split()


PYTHON_SAMPLE = '''
from . import a as b, c
from ..d import (e, HAS_F)
cuda: str = '12.8'
new = version.parse(torch.__version__) >= V
class K(torch.nn.Module, Base):
    @wraps(f)
    def __init__(self, x, /, y=1, *rest, z: int = 2, **more):
        if not hasattr(torch, "q"): return new
        elif (n := 1): raise E
        with suppress(E) as s: torch.load(x, weights_only=lambda k=1: k)
async def f():
    """Text""" ; assert new
    for i, j in g: dist.send(f"{x!r:>{w}} {d["k"]} {{", \\
        group_dst=0) if new else rb'\\''
'''


def python_source():
    words = "try: except finally: else: while lambda metaclass= __new__ None True ** -> ''' \t \r\n f'{"
    regex = "^([^=<>\\s]+)(?:[=<>]{1,2}|@)(\\d+.*)?$\ntorch>=2.4"
    notebook = '{"cells": [{"cell_type": "code",\n"source": [\n"!pip install x\\n",\n"import x"]}]}'
    return [PYTHON_SAMPLE, TORCH_INIT, regex, notebook], words.split(" ")


def shell():
    words = (
        "#SBATCH #PBS $( ${ $(( )) ]] <<E <<< ;; esac done fi eval source srun sbatch --nodes= :- [@] \\\n"
    )
    return [*SHELL_PROGRAMS, *(case.text for case in MISTAKES.values()), *HEALTHY.values()], words.split(" ")


def log():
    files = [tomllib.loads(path.read_text()) for path in sorted((TOP / "data/logs").glob("*.toml"))]
    rules = [rule for file in files for rule in file.get("rule", {}).values()]
    seeds = [example + "\n" for rule in rules for example in rule.get("examples", [])]
    prefixes = ["[rank3]: ", "2: ", "[1,0]<stderr>:", "node7:41:41 [0] ", "\x1b[31m", "\x1b]0;title\a", "> "]
    job = "".join(prefix + line for prefix, line in zip(prefixes, seeds[::17], strict=False))
    packed = gzip.compress(job.encode(), mtime=0)
    seeds += [job, packed, packed * 2, job.encode("utf-16"), job.encode("utf-16-be")]
    seeds += [f"エラー: メモリ不足\r{job}".encode(encoding, "replace") for encoding in ("cp932", "euc-jp")]
    return seeds, [*prefixes, "Traceback (most recent call last):\n", "99999999999999999999", "2147483647"]


def words_in(pattern, *folders):
    files = [path for folder in folders for path in sorted((TOP / folder).rglob("*.*")) if path.is_file()]
    return sorted({word for path in files for word in re.findall(pattern, path.read_text())})


def snapshot():
    """A seed is a whole snapshot, or lines that each change one value of the stored one."""
    text = (STORED / "snapshot-1.json").read_text()

    def edits(value, path):
        if not isinstance(value, dict | list):
            return [f"{path} {json.dumps(value)}"]
        members = value.items() if isinstance(value, dict) else enumerate(value[:1])
        return [line for key, member in members for line in edits(member, f"{path}/{key}")]

    lines = edits(json.loads(text), "")
    seeds = [json.dumps(json.loads(text), separators=(",", ":"))]
    seeds += ["\n".join(lines[at : at + 4]) for at in range(0, len(lines), 4)]
    for path, value in (line.split(" ", 1) for line in lines):
        if re.fullmatch(r"-?\d+|null", value):
            seeds += [f"{path} {number}" for number in (2**31 - 1, -(2**31), 2**63 - 1, -(2**63))]
        elif re.fullmatch(r'"\d+\.[^:]*"', value):
            seeds += [f'{path} "{text}"' for text in ("", "0", f"{2**63 - 1}.{2**63 - 1}")]
    for name in words_in(r'"((?:NCCL|CUDA|TORCH|NVIDIA|LD)_[A-Z_]+)"', "src/checks", "src/snapshot"):
        seeds.append(f'/variables/{name} "0,1"\n/machine/nccl/settings/{name} {{"value":"^mlx5_0:1,=ens"}}')
    for listed in re.findall(r"\w+", " ".join(words_in(r"GPUREADY_ENUM\(\w+,([^)]*)", "src/snapshot"))):
        places = ["/machine/nvml/state", "/environment/binaries/0/faults/0/kind", "/environment/python/kind"]
        seeds += [f'{place} "{listed}"' for place in places]
    packages = tomllib.loads((TOP / "data/packages.toml").read_text())["package"]
    seeds += [f'/environment/packages/0/name "{name}"' for name in packages]
    extremes = ["-1", "0", "2147483647", "-2147483648", "9223372036854775807", "-9223372036854775808"]
    return seeds, [*extremes, "null", "true", "false", "[]", "[{}]", "{}", '""', "\\u001b", *packages]


def toml():
    seeds = [path.read_text() for path in sorted(STORED.glob("*.toml"))]
    seeds += [
        "[project]\r\ndependencies = [\r\n  'torch', # 日本\r\n  \"b\"\r\n]\r\n[tool.uv]\r\npackage = 1",
        "tool.uv = { override-dependencies = [\"torch; os_name == 'never'\"], index = [{ name = 'a' }] }",
        "a = 1979-05-27T07:32:00Z\nb = [0x1f, 1e3, inf]",
        "'c'.d = '''x'''\ne = \"\"\"\\\n é\\u00e9\"\"\"\n[[tool.uv.index]]",
    ]
    return seeds, ["[project]\n", "[tool.uv]\n", "tool.uv.", "package", "dependencies", "index", '"""', "あ"]


def model_config():
    keys = words_in(r'"([a-z_0-9]{4,})"', "data/models")
    return [json.dumps(config) for config in configs().values()], [f'"{key}":1,' for key in keys] + ["1e300"]


TARGETS = {
    "elf": elf,
    "fatbin": fatbins,
    "ld_cache": ld_cache,
    "log": log,
    "metadata": metadata,
    "model_config": model_config,
    "pci_config": pci_config,
    "python_source": python_source,
    "shell": shell,
    "snapshot": snapshot,
    "toml": toml,
    "version": version,
}


def write_seeds(target, folder):
    seeds, words = TARGETS[target]()
    for number, seed in enumerate(seeds):
        write(folder / target / f"{number:03}", seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    write(folder / f"{target}.dict", "# For libFuzzer\n" + "".join(f'"{word}"\n' for word in escaped))
    return folder / target


if __name__ == "__main__":
    for each in TARGETS:
        write_seeds(each, Path(sys.argv[1]))
