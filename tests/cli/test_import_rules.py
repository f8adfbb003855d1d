"""Imports that fail in compiled or generated code, or by the rules of one library.

Small stand-ins take the libraries' places. tests/real/test_version_skew.py asks the libraries themselves.
"""

import zlib

import pytest

from support.environments import library, write

BINDING = "cryptography/hazmat/bindings"
LAZY_LOADER = """
import time
def attach_stub():
    def __getattr__(name):
        return time.time()
    return __getattr__
"""
RUNTIME_VERSION = """
MAJOR = 5
class VersionError(Exception): ...
def ValidateProtobufRuntimeVersion(domain, major, minor, patch):
    prompt = [domain, major, minor, patch, domain, major, minor, patch, domain, major, minor, patch]
    if major > MAJOR:
        raise VersionError("gencode is newer than the runtime")
"""


@pytest.fixture
def errors(bare, gpuready):
    """The summaries of the errors, once `app` is installed with the given source."""

    def run(app, requires=(), **variables):
        bare.package("app", requires=requires, init=app)
        outcome = gpuready(
            "check", "--json", "--python", bare.folder, "--gpu", "A100", "--driver", "570.86.15", **variables
        )
        return " ".join(each["summary"] for each in outcome.json["findings"] if each["severity"] == "error")

    return run


def with_strings(path, *strings):
    data = b"\0".join(each if isinstance(each, bytes) else each.encode() for each in strings)
    return library(path, code=f"const unsigned char strings[] = {{{','.join(map(str, data))}, 0}};\n")


def test_generated_code_that_antlr_refuses(errors, bare):
    write(bare.site / "antlr4/atn/__init__.py", "")
    write(bare.site / "antlr4/atn/ATNDeserializer.py", "class ATNDeserializer: ...")
    bare.package("antlr4", "4.13.2", init="from antlr4.atn.ATNDeserializer import ATNDeserializer")
    parser = 'from antlr4 import *\nATNDeserializer()\ndef f(self):\n    self.checkVersion("{}")'
    assert errors(parser.format("4.11.1")) == ""
    assert "antlr4~=4.9.3" in errors(parser.format("4.9.3"))


@pytest.mark.parametrize(
    ("version", "variables", "fails"),
    [
        ("3.20.3", {}, False),
        ("4.25.3", {}, True),
        ("4.25.3", {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}, False),
    ],
)
def test_old_generated_code_and_protobuf(errors, bare, version, variables, fails):
    library(bare.site / "google/_upb/_message.abi3.so")
    write(
        bare.site / "google/protobuf/descriptor.py",
        "from google._upb import _message\nclass FieldDescriptor: ...",
    )
    bare.package("protobuf", version, folder="google/protobuf")
    said = errors("from google.protobuf import descriptor\ndescriptor.FieldDescriptor()", **variables)
    assert ("protobuf<3.21" in said) == bool(said) == fails


def test_new_generated_code_and_protobuf(errors, bare):
    write(bare.site / "google/protobuf/runtime_version.py", RUNTIME_VERSION)
    bare.package("protobuf", "5.27.0", folder="google/protobuf")
    call = "runtime_version.ValidateProtobufRuntimeVersion(1, {}, 0, 0)\n"
    source = "from google.protobuf import runtime_version\n" + call.format(5) * 30
    assert errors(source) == ""
    assert "protobuf 5.27.0" in errors(source + call.format(6))
    assert "VersionError" in bare.really_runs("import app")


def test_names_of_openssl_that_cryptography_lacks(errors, bare):
    with_strings(bare.site / BINDING / "_rust.abi3.so", "SSL_CTX_new", "GEN_DNS")
    write(bare.site / BINDING / "openssl/binding.py", "class Binding: ...")
    bare.package("cryptography", "44.0.0")
    source = "from cryptography.hazmat.bindings.openssl.binding import Binding\nlib = Binding().lib\n"
    assert errors(source + "lib.GEN_DNS") == ""
    assert "GEN_EMAIL" in errors(source + "lib.GEN_EMAIL")


@pytest.mark.parametrize(
    ("strings", "files", "lacks_it"),
    [
        (["cython_runtime", "__test__", "old"], {}, True),
        (["cython_runtime", "__test__", "new"], {}, False),
        (["cython_runtime", "__test__", "from-import-*"], {}, False),
        (["cython_runtime", "__test__", "_new"], {"pyx": "def _new(): ..."}, True),
        (["cython_runtime", "decompress", zlib.compress(b"old__test__" * 9, 9)], {}, True),
        (["cython_runtime", "decompress", zlib.compress(b"new__test__" * 9, 9)], {}, False),
        (["cython_runtime", "decompress", "in another format"], {}, False),
        (["old"], {}, False),
        (["old"], {"pyi": "def old(): ..."}, True),
        (["old"], {"pyi": "def new(): ..."}, False),
        (["new"], {"pyi": "def old(): ..."}, False),
        (["cython_runtime", "__test__", "from-import-*"], {"py": "old = 1"}, True),
        (["cython_runtime", "__test__", "new"], {"py": "old = 1"}, False),
        (["old"], {"py": "old = 1"}, False),
    ],
)
def test_a_name_in_a_compiled_module(errors, bare, strings, files, lacks_it):
    with_strings(bare.site / "lib/fast.abi3.so", *strings)
    for extension, text in files.items():
        write(bare.site / f"lib/fast.{extension}", text)
    bare.package("lib", "2.0")
    said = errors("from lib.fast import new")
    assert ("new from lib.fast" in said) == bool(said) == lacks_it


def test_a_compiled_name_decides_a_guard(errors, bare):
    with_strings(bare.site / "lib/fast.abi3.so", "start")
    write(bare.site / "lib/fast.pyi", "\ndef start(): ...\ndef only_with_cuda(): ...")
    bare.package("lib", "2.0")
    source = "import lib.fast\nif hasattr(lib.fast, '{}'):\n    import lib.gone"
    assert "lib.gone" in errors(source.format("start"))
    assert errors(source.format("only_with_cuda")) == ""


@pytest.mark.parametrize(
    ("numpy", "requires", "fails"),
    [("1.26.4", ["numpy>=2"], True), ("1.26.4", [], False), ("2.0.2", ["numpy>=2"], False)],
)
def test_a_module_for_a_newer_numpy(errors, bare, numpy, requires, fails):
    bare.package("numpy", numpy)
    with_strings(
        bare.site / "app/fast.abi3.so", "numpy._core", "against NumPy C-API version 0x%x (NumPy 2.0) but"
    )
    said = errors("from . import fast", requires)
    assert ("compiled for numpy>=2.0" in said) == bool(said) == fails


@pytest.mark.parametrize(
    ("method", "body", "named"),
    [
        ("model_dump", "kind = 'a'", "A.kind"),
        ("model_dump", "__root__: int", "A.__root__"),
        ("model_dump", "size = 2", ""),
        ("model_dump", "kind: str = 'a'; _cache = []", ""),
        ("dict", "kind = 'a'", ""),
    ],
)
def test_a_model_for_pydantic_1(errors, bare, method, body, named):
    write(bare.site / "pydantic/main.py", f"class BaseModel:\n    def {method}(self): ...")
    bare.package("pydantic", init="from .main import BaseModel")
    base = "import pydantic, typing\nclass Base(pydantic.BaseModel):\n    size: typing.ClassVar[int] = 1\n"
    said = errors(f"{base}class A(Base):\n    {body}")
    assert named in said
    assert bool(said) == bool(named)


@pytest.mark.parametrize(
    ("rules", "start", "annotation", "options", "fails"),
    [
        ("", "", "int", "", False),
        ("", "from __future__ import annotations", "int", "", True),
        ("", "", "list[int]", "", True),
        ("", "", "list[int]", ", schema='(int[] a) -> ()'", False),
        (
            "def convert_type_string(): list[int]",
            "from __future__ import annotations",
            "list[int]",
            "",
            False,
        ),
    ],
)
def test_annotations_of_a_custom_operator(env, check, rules, start, annotation, options, fails):
    write(env.site / "torch/_library/infer_schema.py", rules + "\n")
    write(env.site / "torch/_library/custom_ops.py", "def custom_op(name, fn=None, *, schema=None): ...")
    source = f"{start}\nfrom torch._library.custom_ops import custom_op\n"
    env.package("app", init=f"{source}@custom_op('app::f'{options})\ndef f(a: {annotation}): ...")
    assert check().ids("error") == ["api-version-mismatch"] * fails


@pytest.mark.parametrize(
    "test",
    [
        "Requirement('lib>=1,<{}').specifier.contains(version('lib'))",
        "version('lib') in SpecifierSet('<{}')",
        "get_distribution('lib').version < '{}'",
    ],
)
def test_versions_that_are_judged_by_packaging(errors, bare, test):
    write(bare.site / "packaging/requirements.py", "class Requirement: ...")
    write(bare.site / "packaging/specifiers.py", "class SpecifierSet: ...")
    bare.package("packaging")
    bare.package("setuptools", init="def get_distribution(name): ...", folder="pkg_resources")
    bare.package("lib", "2.0")
    source = (
        "from importlib.metadata import version\nfrom pkg_resources import get_distribution\n"
        "from packaging.requirements import Requirement\nfrom packaging.specifiers import SpecifierSet\n"
        f"if not {test}:\n    raise ImportError"
    )
    assert errors(source.format(3)) == ""
    assert "refuses lib 2.0" in errors(source.format(2))


def test_lazy_loader_has_the_names_of_the_stub(errors, bare):
    bare.package("lazy-loader", init=LAZY_LOADER)
    write(bare.site / "lib/__init__.pyi", "from .core import old")
    write(bare.site / "lib/core.py", "old = 1")
    bare.package("lib", "2.0", init="import lazy_loader\n__getattr__ = lazy_loader.attach_stub()")
    assert errors("from lib import old") == ""
    assert "new from lib" in errors("from lib import new")


def test_names_of_a_module_that_also_makes_names(errors, bare):
    write(
        bare.site / "matplotlib/cm.py", "import json\nglobals().update(json.loads('{}'))\ndef get_cmap(): ..."
    )
    bare.package("matplotlib", "3.9.2")
    assert errors("from matplotlib.cm import get_cmap, viridis_r") == ""
    assert "register_cmap" in errors("from matplotlib.cm import register_cmap")


def test_packages_that_share_a_folder(errors, bare):
    write(bare.site / "tracing/context/__init__.py", "Old = 1")
    bare.package("tracing-api", init=None, folder="tracing/context")
    bare.package(
        "tracing-instrumentation-flask", init="from tracing.context import New", folder="tracing/web"
    )
    assert "which tracing-api 1.0 does not have" in errors("import tracing.web")
    assert "cannot import name 'New'" in bare.really_runs("import app")


def test_a_package_that_overwrote_another(errors, bare):
    write(bare.site / "codec/tools.py", "from codec import New")
    bare.package("driver", init="New = 1", folder="codec")
    (bare.site / "codec/tools.py").rename(bare.site / "tools")
    bare.package("codec", init="Other = 12")
    (bare.site / "tools").rename(bare.site / "codec/tools.py")
    assert "which codec 1.0 does not have" in errors("import codec.tools")
    assert "cannot import name 'New'" in bare.really_runs("import app")


@pytest.mark.parametrize(("later", "fails"), [("", True), ("numpy._core._multiarray_umath", False)])
def test_a_large_module_for_numpy_1(errors, bare, later, fails):
    bare.package("numpy", "2.1.1")
    members = f'{{1}}, "numpy.core._multiarray_umath _ARRAY_API", "{later}"'
    code = f"const struct {{ char data[5 << 20], names[50], later[50]; }} constants = {{{members}}};\n"
    library(bare.site / "app/fast.abi3.so", code=code)
    assert ("NumPy" in errors("", ["numpy"])) == fails
