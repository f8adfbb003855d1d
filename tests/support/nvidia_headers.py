"""Turns a header of src/nvidia/api into static assertions against NVIDIA's own, and compiles them."""

import fcntl
import os
import re
import subprocess
import sys
from pathlib import Path

from support.program import REPOSITORY

DECLARATIONS = REPOSITORY / "src/nvidia/api"

# The oldest release that is supported, the newest, and one whose nvmlProcessInfo_t differs from both.
# cuBLAS and NCCL have no small wheel, so theirs come from an installed toolkit.
RELEASES = {
    "nvml": {
        "12.0": "nvidia-nvml-dev-cu12==12.0.140",
        "12.2": "nvidia-nvml-dev-cu12==12.2.81",
        "13.5": "nvidia-nvml-dev==13.5.79",
    },
    "cuda": {"12.0": "nvidia-cuda-runtime-cu12==12.0.146", "13.5": "nvidia-cuda-runtime==13.5.76"},
    "cublas": {"toolkit": None},
    "nccl": {"toolkit": None},
}

# With these macros each function is declared under the name that the library exports, old versions too.
INCLUDES = {
    "nvml": "#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include <nvml.h>",
    "cuda": "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>",
    "cublas": "#include <cublas_v2.h>",
    "nccl": "#include <nccl.h>",
}
STATUS = {"nvml": "nvmlReturn_t", "cuda": "CUresult", "cublas": "cublasStatus_t", "nccl": "ncclResult_t"}

# Which of our types may stand for which of NVIDIA's. Our enums and structs add themselves.
COMPARISON = """
#include <array>
#include <cstddef>
#include <type_traits>
template <class A, class B> constexpr bool fits = std::is_same_v<A, B>;
template <class A, class B> constexpr bool fits<A*, B*> =
    (std::is_void_v<A> && std::is_class_v<B> && !requires { sizeof(B); }) ||
    (std::is_const_v<A> == std::is_const_v<B> && fits<std::remove_const_t<A>, std::remove_const_t<B>>);
template <class B> constexpr bool fits<unsigned long long, B*> = std::is_void_v<B>;
template <class A, class B, std::size_t N>
constexpr bool fits<std::array<A, N>, B[N]> = sizeof(A) == sizeof(B);
template <class A> struct Argument { template <class B> requires fits<A, B> operator B() const; };
template <class R, class... A, class Call>
constexpr bool declares(gpuready::nvidia::Function<R(A...)>, Call call) {
  return requires { requires fits<R, decltype(call(Argument<A>()...))>; };
}
"""

FORMS = {
    "frame": r"#.*|\}(?:  // namespace.*)?|\};|//.*",
    "namespace": r"namespace (?P<ours>[\w:]+) \{",
    "alias": r"using (?P<ours>\w+) = \w+; +// (?P<theirs>\w+)",
    "function": r'constexpr Function<[^;]+>\s+(?P<ours>\w+)\{\s*(?P<theirs>"\w+"(?:,\s+"\w+")?)\};',
    "constant": r"constexpr [\w ]+ (?P<ours>\w+) = [^;]+; +// (?P<theirs>\w+)",
    "type": r"(?:enum class|struct) (?P<ours>\w+) \{ +// (?P<theirs>\w+)",
    "larger type": r"struct (?P<ours>\w+) \{ +// room for (?P<theirs>\w+)",
    "larger member": r"[\w:<>,* ]+ (?P<ours>\w+); +// room for (?P<theirs>\w+)",
    "value": r"(?P<ours>\w+) = -?\d+, +// (?P<theirs>\w+)",
    "member": r"[\w:<>, ]+ (?P<ours>\w+)(?: = \w+)?; +// (?P<theirs>\w+(?: or \w+)?)",
}


def declared(library):
    return (DECLARATIONS / f"{library}.h").read_text()


def include_folders(library, release):
    """Installs the release's wheel on first use. Empty when the header needs a toolkit and there is none."""
    wheel = RELEASES[library][release]
    if wheel is None:
        places = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"), Path("/usr/include")]
        return places if any((place / f"{library}.h").exists() for place in places) else []
    folder = REPOSITORY / "build/nvidia-headers" / wheel
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            install = ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
            subprocess.run([*install, "--target", folder, wheel], check=True)
            (folder / "installed").touch()
    (header,) = folder.rglob(f"{library}.h")
    return [header.parent]


def run_compiler(folders, source, *options):
    paths = [f"-I{folder}" for folder in (REPOSITORY / "src", *folders)]
    command = ["g++", "-std=c++20", "-w", *paths, *options, "-x", "c++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def names_in(library, folders):
    """Those that are left after preprocessing, so not one that a macro turns into another."""
    outcome = run_compiler(folders, INCLUDES[library], "-E", "-P")
    assert outcome.returncode == 0, outcome.stderr
    return set(re.findall(r"\w+", outcome.stdout))


def parse(text):
    """Yields (form, our name, NVIDIA's names) for all of the text."""
    while text := text.lstrip():
        for form, pattern in FORMS.items():
            if match := re.match(f"(?:{pattern})\n", text):
                names = match.groupdict()
                theirs = re.findall(r"\w+", names.get("theirs", "").replace(" or ", " "))
                yield form, names.get("ours"), theirs
                text = text[match.end() :]
                break
        else:
            raise ValueError(f"cannot be compared with NVIDIA's header: {text.splitlines()[0]}")


def assertions(text, known):
    for form, ours, names in parse(text):
        # A release need not have both the old and the new name.
        for theirs in [name for name in names if name in known] or names[:1]:
            if form in ("type", "larger type"):
                our_type, their_type = ours, theirs
                yield f"template <> constexpr bool fits<{ours}, {theirs}> = true;"
                relation = "==" if form == "type" else ">="
                holds = f"sizeof({ours}) {relation} sizeof({theirs}) && alignof({ours}) == alignof({theirs})"
            elif form == "larger member":
                holds = (
                    f"offsetof({our_type}, {ours}) == offsetof({their_type}, {theirs}) && "
                    f"sizeof({our_type}::{ours}) >= sizeof({their_type}::{theirs})"
                )
            elif form == "member":
                holds = (
                    f"offsetof({our_type}, {ours}) == offsetof({their_type}, {theirs}) && "
                    f"fits<decltype({our_type}::{ours}), decltype({their_type}::{theirs})>"
                )
            elif form == "value":
                holds = f"int({our_type}::{ours}) == {their_type}::{theirs}"
            elif form == "constant":
                holds = f"{ours} == {theirs}"
            elif form == "alias":
                holds = f"fits<{ours}, {theirs}>"
            elif theirs not in known:
                holds = "false"
            else:
                # A trial call, since cuBLAS overloads some names.
                holds = f"declares({ours}, [](auto... a) -> decltype({theirs}(a...)) {{ return {{}}; }})"
            yield f'static_assert({holds}, "{theirs}");'
        if form == "namespace":
            yield f"using namespace {ours};"


def compile_comparison(library, folders, text):
    """The compiler's errors."""
    source = [
        INCLUDES[library],
        '#include "nvidia/api/function.h"',
        text,
        COMPARISON,
        f"template <> constexpr bool fits<int, {STATUS[library]}> = true;",
        *assertions(text, names_in(library, folders)),
    ]
    outcome = run_compiler(folders, "\n".join(source), "-fsyntax-only")
    return "" if outcome.returncode == 0 else outcome.stderr or "the compiler failed"
