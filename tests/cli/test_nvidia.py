"""Our declarations of NVIDIA's libraries, against NVIDIA's headers."""

import re

import pytest

from support.nvidia_headers import (
    DECLARATIONS,
    RELEASES,
    compile_comparison,
    declared,
    include_folders,
    names_in,
)
from support.program import REPOSITORY

CASES = [(library, release) for library, releases in RELEASES.items() for release in releases]


def headers(library, release):
    return include_folders(library, release) or pytest.skip(f"{library}.h is missing; set CUDA_HOME")


@pytest.mark.parametrize(("library", "release"), CASES)
def test_declarations_agree_with_the_header(library, release):
    assert compile_comparison(library, headers(library, release), declared(library)) == ""


@pytest.mark.parametrize("library", RELEASES)
def test_every_name_is_in_some_release(library):
    known = set().union(*(names_in(library, headers(library, release)) for release in RELEASES[library]))
    ours = set(re.findall(r'(?<=[{ ]")\w+(?="[,}])', declared(library)))
    assert ours and ours <= known


MISTAKES = [
    ("k_version_mismatch = 18", "k_version_mismatch = 17", "NVML_ERROR_LIB_RM_VERSION_MISMATCH"),
    ("memory = 2,", "memory = 3,", "NVML_CLOCK_MEM"),
    ("std::array<char, 32>", "std::array<char, 16>", "busId"),
    ("// reserved", "// used", "used"),
    (
        "long long*)> k_throttle",
        "*)> k_throttle",
        "nvmlDeviceGetCurrentClocksThrottleReasons",
    ),
    ("MemoryError, EccCounter", "EccCounter, MemoryError", "nvmlDeviceGetTotalEccErrors"),
    ("Device, TemperatureSensor", "Device, int", "nvmlDeviceGetTemperature"),
    ('"nvmlDeviceGetFanSpeed"', '"nvmlDeviceGetFanSpeed_v2"', "nvmlDeviceGetFanSpeed_v2"),
    ("RunningProcesses_v2", "RunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v3"),
]


def test_planted_mistakes_are_found():
    text = declared("nvml")
    for right, wrong, _ in MISTAKES:
        assert right in text
        text = text.replace(right, wrong)
    errors = compile_comparison("nvml", headers("nvml", "12.2"), text)
    assert set(re.findall(r"static assertion failed: (\w+)", errors)) >= {name for *_, name in MISTAKES}


def test_a_name_that_lacks_its_version_is_found():
    text = declared("cuda").replace("cuMemAlloc_v2", "cuMemAlloc")
    assert "static assertion failed: cuMemAlloc" in compile_comparison("cuda", headers("cuda", "12.0"), text)


def test_a_declaration_that_names_nothing_is_refused():
    text = declared("cuda").replace("struct Uuid", "constexpr int k_new = 1;\nstruct Uuid")
    with pytest.raises(ValueError, match="k_new"):
        compile_comparison("cuda", headers("cuda", "12.0"), text)


def test_nothing_is_declared_elsewhere():
    assert {path.stem for path in DECLARATIONS.iterdir()} == {"function", *RELEASES}
    escapes = r'\bdlv?sym\(|"(?:nvml|cu|cublas|nccl)[A-Z]\w+"|\bFunction<[^;{]*>\s*\w*\s*[{(=]\s*\{?"'
    found = {
        path.name
        for path in (REPOSITORY / "src").rglob("*.*")
        if path.parent != DECLARATIONS and re.search(escapes, path.read_text())
    }
    assert found == {"dynamic_library.cpp"}


def test_the_error_codes_in_the_data():
    table = (REPOSITORY / "data/selftest/hardware.toml").read_text().split("[selftest.cuda_error]")[1]
    rows = re.findall(r"^(\d+) = .*?(\w*)$", table.split("\n[")[0], re.MULTILINE)
    assert rows
    text = "".join(f"constexpr int k_{code} = {code};  // {name}\n" for code, name in rows)
    text = f"namespace gpuready::nvidia::cu {{\n{text}}}\n"
    assert compile_comparison("cuda", headers("cuda", "12.0"), text) == ""
