import re

import pytest

from support.environments import write

TORCH = {
    "distributed/__init__.py": "if True:\n    from .c10d import *\nelse:\n    class Stub: ...\n",
    "distributed/c10d.py": """
@_exception_logger
def send(objects, /, dst: dict[str, int] = {"a": 1}, *, group=None): ...
def anything(x, **options): ...
@renames_keywords
def wrapped(x): ...
emit = send
""",
    "nn/__init__.py": "from torch.nn import functional\nfrom .modules import Linear, Bilinear\n",
    "nn/modules.py": """
class Linear(Module):
    def __init__(self, size, bias=True): ...
class Bilinear(Linear): ...
""",
    "nn/functional.py": "attention = _add_docstr(_C.attention)\n",
    "_C/_nn.pyi": "def pad(input, mode=...): ...",
    "nn/functional.pyi": "from .._C._nn import pad as pad\n@overload\ndef attention(q): ...\n"
    "@overload\ndef attention(q, mask=None): ...\n",
}
DIST = "import torch.distributed as dist\n"


@pytest.fixture
def calls(env, check, tmp_path):
    for path, text in TORCH.items():
        write(env.site / "torch" / path, text)

    def run(source, **others):
        for name, text in {"train": source, **others}.items():
            write(tmp_path / "project" / f"{name}.py", text)
        findings = [
            f for f in check(tmp_path / "project").json["findings"] if f["id"] == "api-version-mismatch"
        ]
        return re.findall(
            r"train\.py:(\d+): (\S+)\((\w+)=", "\n".join(line for f in findings for line in f["evidence"])
        )

    return run


@pytest.mark.parametrize(
    "source",
    [
        "import torch\ntorch.distributed.send(x, fresh=1)",
        DIST + "dist.send(\n    f(a=1),  # dst=\n    fresh=True,\n)",
        "from torch.distributed import send as s\ns(x, dst=0, fresh=1)",
        "from torch.distributed import *\nsend(x, fresh=1)",
        "def f():\n    from torch import distributed as d; return g(d.send(x, fresh=1))",
        "import torch; d = torch.distributed\nd.emit(x, fresh=1)",
        "from torch import nn\nnn.Bilinear(3, fresh=1)",
        "import torch.nn.functional as F\nF.attention(q, fresh=1)",
        DIST + "if dist.is_available() and rank == 0 and hasattr(self, 'x'): dist.send(x, fresh=fresh)",
        DIST + "if options.conversion: dist.send(x, fresh=1)",
        "import torch.nn.functional as F\nF.pad(q, fresh=1)",
        DIST + "try: dist.send(x, fresh=1)\nfinally: pass",
        DIST + "dist.send(x, fresh=1)\ndef other(dist): pass\nif torch.__version__ > '2': pass",
    ],
)
def test_a_keyword_that_torch_lacks(calls, source):
    assert [(line, keyword) for line, _, keyword in calls(source)] == [("2", "fresh")]


def test_a_positional_only_parameter(calls):
    assert calls(DIST + "dist.send(objects=[])") == [("2", "torch.distributed.send", "objects")]


def test_through_the_projects_own_re_export(calls):
    assert calls("from compat import dist\ndist.send(x, fresh=1)", compat=DIST)
    assert not calls("from compat import dist\ndist.send(x, fresh=1)", compat=DIST + "dist = Wrapper(dist)")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "shift_jis"])
def test_any_encoding_and_line_ending(calls, encoding):
    assert calls(f"# 送信\r\n{DIST}dist.send(x, fresh=1)\r\n".encode(encoding))[0][0] == "3"


@pytest.mark.parametrize(
    "source",
    [
        "dist.send(x, dst=0, group=g, **more)",
        "dist.send(x, dst=f(fresh=1), group=lambda fresh=1: fresh == 1)",
        "# dist.send(x, fresh=1)\n'''dist.send(x, fresh=1)'''",
        "dist.anything(x, fresh=1); dist.wrapped(x, fresh=1); dist.unknown(x, fresh=1)",
        "from torch.nn.functional import attention\nattention(q, mask=m, axis=1)",
        "self.dist.send(x, fresh=1); get().dist.send(x, fresh=1)",
        "def f(dist):\n    dist.send(x, fresh=1)",
        "def f():\n    for dist in all:\n        dist.send(x, fresh=1)",
        "if other:\n    import horovod as dist\ndist.send(x, fresh=1)",
        "if is_torch_newer('2.9'):\n    from torch.distributed import send\ndef f():\n    send(x, fresh=1)",
        "class A:\n    min_versions = {'torch': '2.9'}\n    def f(self):\n        dist.send(x, fresh=1)",
        "dist.send = patched\ndist.send(x, fresh=1)",
        "try:\n    dist.send(x, fresh=1)\nexcept TypeError:\n    dist.send(x)",
        "with contextlib.suppress(TypeError):\n    dist.send(x, fresh=1)",
        "if version.parse(torch.__version__) >= V:\n    if a:\n        dist.send(x, fresh=1)",
        "if is_torch_less('2.9'):\n    pass\nelse:\n    dist.send(x, fresh=1)",
        "if 'fresh' in inspect.signature(dist.send).parameters:\n    dist.send(x, fresh=1)",
        "OK = hasattr(dist, 'x')\ndef f():\n    if OK:\n        dist.send(x, fresh=1)",
        "from flags import NEW\nif NEW: dist.send(x, fresh=1)",
        "def f():\n    if torch.__version__ < '2.9':\n        return\n    dist.send(x, fresh=1)",
        "dist.send(x, fresh=1) if torch.__version__ > '2.9' else dist.send(x)",
        "def modern():\n    dist.send(x, fresh=1)\nif torch.__version__ > '2.9':\n    run = modern",
    ],
)
def test_silence_when_it_works_or_may(calls, source):
    assert calls(DIST + source) == []


def test_only_packages_that_depend_on_torch_are_read_in_full(calls, env, check):
    source = DIST + "dist.send(x, fresh=1)"
    write(env.site / "trainer/tests/test_it.py", source)
    write(env.site / "trainer/seldom_used.py", source)
    env.package("trainer")
    assert check().ids() == []
    env.package("trainer", requires=["torch>=2.6; extra == 'gpu'"])
    finding = check().finding("api-version-mismatch")
    assert (finding["subject"], len(finding["evidence"])) == ("trainer 1.0", 2)


def test_an_old_bug_in_a_package_is_no_version_mismatch(calls, env, check):
    source = "from torch.nn.functional import attention\nattention(q, {}=True)"
    env.package("models", requires=["torch"], init=source.format("never_existed"))
    assert check().json["findings"] == []
    assert check("--verbose").ids("note") == ["api-version-mismatch"]
    env.package("models", requires=["torch"], init=source.format("enable_gqa"))
    assert check().ids() == ["api-version-mismatch"]
