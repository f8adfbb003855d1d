"""Packages against each other. Python's real import is the oracle for every case."""

import json
import shutil
from pathlib import Path

import pytest

from support.environments import write

LAZY_CLASS = """
import importlib, types
class _LazyModule(types.ModuleType):
    def __init__(self, name, path, structure):
        super().__init__(name)
        self.__path__ = path
        self._where = {each: module for module, names in structure.items() for each in names}
    def __getattr__(self, name):
        if name.endswith("Fast"):
            name = name[:-4]
        if name not in self._where:
            raise AttributeError(name)
        return getattr(importlib.import_module("." + self._where[name], self.__name__), name)
"""
LAZY = """
import sys
from .lazy import _LazyModule
_import_structure = {"core": ["Old"], "heavy": ["Heavy"]}
sys.modules[__name__] = _LazyModule(__name__, __path__, _import_structure)
"""
COMPUTED = """
import os, runpy, sys, typing
from .lazy import _LazyModule
_import_structure = {"core": ["Old"]}
if typing.TYPE_CHECKING:
    from .models import *
for file in os.listdir(__path__[0] + "/models"):
    if file.endswith(".py"):
        _import_structure["models." + file[:-3]] = runpy.run_path(f"{__path__[0]}/models/{file}")["__all__"]
sys.modules[__name__] = _LazyModule(__name__, __path__, _import_structure)
"""
GETATTR = """
import importlib
_names = {"core": ["Old"]}
def __getattr__(name):
    for module, names in _names.items():
        if name in names:
            return getattr(importlib.import_module("." + module, __name__), name)
    raise AttributeError(name)
"""
CORE = """
import enum, typing
from dataclasses import dataclass
class Old:
    def __init__(self, size=1): ...
    def run(self, fast=False): ...
@dataclass
class Base:
    folder: str = ""
@dataclass
class Settings(Base):
    steps: int = 1
def anything(**options): ...
def renaming(function):
    def wrapper(*arguments, **keywords):
        return function()
    return wrapper
@renaming
def renamed(): ...
def needs(old, new):
    return lambda function: function
def checked(value=None, **extra):
    if extra.get("regex") is not None:
        raise ValueError("regex is gone")
    return [value, value, value, value, value, value, value, value, value, value]
REGISTRY = {}
def look_up(name):
    if name not in REGISTRY:
        raise KeyError(name)
class Colour(enum.Enum):
    RED = 1
T = typing.TypeVar("T")
class Box(typing.Generic[T]): ...
@dataclass(slots=True)
class Point:
    x: int
"""
PLAIN = "from .core import *\n__version__ = '2.0'"
VERSION = "from importlib.metadata import version\n"
AVAILABLE = """
import importlib.util, functools
@functools.lru_cache
def is_available(name):
    return importlib.util.find_spec(name) is not None
"""
REQUIRE = """
import operator, re
from importlib.metadata import version
ops = {"<": operator.lt, ">=": operator.ge}
def require(line):
    name, wanted = re.findall(r"^([^!=<>\\s]+)([\\s!=<>]{1,2}.+)", line)[0]
    for part in wanted.split(","):
        op, bound = re.findall(r"^([\\s!=<>]{1,2})(.+)", part)[0]
        if not ops[op](version(name), bound):
            raise ImportError(f"{line} is required")
"""
TESTER = """
from importlib.metadata import version
class Has:
    def __init__(self, name):
        self.name = name
    def __bool__(self):
        if not hasattr(self, "answer"):
            self.answer = version(self.name) == "2.0"
        return self.answer
"""
WRAPPED = """
import sys, types
class Wrapper(types.ModuleType):
    def __init__(self, module):
        self.__dict__["_module"] = module
    def __getattr__(self, name):
        return getattr(self._module, name)
    extra = 1
Old = 1
sys.modules[__name__] = Wrapper(sys.modules[__name__])
"""
SUBMODULES = """
import importlib
def __getattr__(name):
    try:
        return importlib.import_module("." + name, __spec__.parent)
    except ModuleNotFoundError:
        raise AttributeError(name) from None
"""
LAZY_IMPORT = """
import importlib.util, sys
def lazy(name):
    spec = importlib.util.find_spec(name)
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
"""
ENUM_COPY = "from .core import Colour\nfor each in Colour:\n    globals()[each.name] = each"
UNSURE = "import time\nif time.time():\n    Maybe = 1\n"
NAME_COPY = "from . import unsure\nfor name in dir(unsure):\n    globals()[name] = getattr(unsure, name)"
PICKED = "import typing\nglobals().update({n: 1 for n in ['Any'] if hasattr(typing, n)})"
CAUGHT = "try:\n    from lib import New\nexcept ImportError:\n    {}\n"


@pytest.fixture
def pair(bare, gpuready):
    """Installs `app`, with the given source, beside `lib` 2.0, and checks them."""

    def run(app, *arguments, lib=PLAIN, requires=("lib",)):
        write(bare.site / "lib/core.py", CORE)
        write(bare.site / "lib/lazy.py", LAZY_CLASS)
        write(bare.site / "lib/heavy.py", "from app import absent\nclass Heavy: ...")
        for file, name in [("bert", "Bert"), ("modeling_flax_bert", "FlaxBert")]:
            write(bare.site / f"lib/models/{file}.py", f"class {name}: ...\n__all__ = ['{name}']")
        write(bare.site / "lib/tools/__init__.py", "")
        write(bare.site / "lib/unsure.py", UNSURE)
        write(bare.site / "lib/moved.py", "raise ImportError('this module has moved')")
        bare.package("lib", "2.0", init=lib)
        bare.package("app", requires=requires, init=app)
        target = ["--gpu", "A100", "--driver", "570.86.15"]
        return gpuready("check", "--json", "--python", bare.folder, *target, *arguments)

    return run


@pytest.mark.parametrize(
    ("app", "lib"),
    [
        ("from lib import New", PLAIN),
        ("import lib.gone", PLAIN),
        ("import lib\nlib.__version_info__", PLAIN),
        ("def f():\n    global x\nfrom lib import New", PLAIN),
        ("import lib\nif lib.build > 0x10:\n    from lib import New", "build = 0x20"),
        ("import lib\nif lib.has('absent'):\n    import absent", "def has(name):\n    return False, None"),
        ("import lib\nclass A(lib.core.New): ...", PLAIN),
        ("import lib\ndef f(kind=lib.New): ...", PLAIN),
        ("import lib\ndef f(kind: lib.New): ...", PLAIN),
        ("from lib import Old", "from .names import *"),
        ("from lib import New", GETATTR),
        ("from lib import New", LAZY),
        ("from lib import New", COMPUTED),
        ("def f(oldest):\n    return str(oldest) == '1.11'\nif f(1.11):\n    from lib import New", PLAIN),
        (
            "from lib import New",
            "def __getattr__(name):\n    try:\n        return globals()[name]\n"
            "    except KeyError:\n        raise AttributeError(name)",
        ),
        ("from lib import Old", "from .core import Old\ndel Old"),
        ("try:\n    from lib import New\nexcept KeyError:\n    pass", PLAIN),
        (
            "try:\n    from lib import New\nexcept ImportError as e:\n    raise RuntimeError('no') from e",
            PLAIN,
        ),
        ("try:\n    from lib import New\nexcept ImportError:\n    from lib import Newer", PLAIN),
        ("import sys\nif sys.version_info >= (3, 6):\n    from lib import New", PLAIN),
        (AVAILABLE + "if is_available('lib'):\n    from lib import New", PLAIN),
        (VERSION + "if int(version('lib').split('.')[0]) > 1:\n    from lib import New", PLAIN),
        ("import importlib\nfor n in ['core', 'gone']:\n    importlib.import_module(f'lib.{n}')", PLAIN),
        ("def load():\n    from lib import New\nload()", PLAIN),
        ("import lib\nassert lib.__version__ < '2'", PLAIN),
        ("import lib\nif not lib.__version__.startswith('1.'):\n    raise ImportError('too new')", PLAIN),
        (REQUIRE + "require('lib>=1.0,<2.0')", PLAIN),
        ("from lib import Old\nOld(colour=1)", PLAIN),
        ("from lib import Old\nOld().run(colour=1)", PLAIN),
        ("from lib import Settings\nSettings(folder='', colour=1)", PLAIN),
        (
            "import lib\nclass A(lib.Old):\n    def __init__(self):\n        super().__init__(colour=1)\nA()",
            PLAIN,
        ),
        ("from lib import needs\n@needs('old')\ndef f(): ...", PLAIN),
        ("from lib import Old\nOld(1, 2)", PLAIN),
        ("from lib import Old\nOld().run(1, 2)", PLAIN),
        ("from lib import checked\n" + "checked(1)\n" * 30 + "checked(regex='a')", PLAIN),
        ("import lib.moved", PLAIN),
        ("from lib import Old\nclass A(Old[int]): ...", PLAIN),
        ("from lib import Old\ndef f(a: Old[int]): ...", PLAIN),
        ("from lib import Old\nwalk = Old.walk", PLAIN),
        ("from lib import Old\nOld().walk()", PLAIN),
        ("from lib import Colour\ndef f(colour=Colour.BLUE): ...", PLAIN),
        (CAUGHT.format("pass") + "class A(New): ...", PLAIN),
        (CAUGHT.format("pass") + "def f(a: New): ...", PLAIN),
        (CAUGHT.format("New = None") + "class A(New): ...", PLAIN),
        (CAUGHT.format("New = None") + "New.run()", PLAIN),
        (VERSION + "if version('lib') < '2':\n    from lib import Old\nOld()", PLAIN),
        (VERSION + "ok = True\nif version('lib') > '1':\n    ok = False\nassert ok", PLAIN),
        (VERSION + "import sys\nif version('lib') > '1':\n    sys.exit('too new')", PLAIN),
        ("from importlib.metadata import metadata\nassert metadata('lib')['Version'] < '2'", PLAIN),
        (
            "from importlib.metadata import packages_distributions, version\n"
            "assert version(packages_distributions()['lib'][0]) < '2'",
            PLAIN,
        ),
        (
            VERSION + "for a, b in zip(version('lib').split('.'), ['1']):\n    assert a == b",
            PLAIN,
        ),
        (VERSION + "LEAST = '2'\ndef f(least=LEAST):\n    assert version('lib') < least\nf()", PLAIN),
        (TESTER + "if Has('lib'):\n    from lib import New", PLAIN),
        ("from lib import New", WRAPPED),
        (
            "from lib import New",
            "import sys, types\nclass M(types.ModuleType): ...\nsys.modules[__name__].__class__ = M",
        ),
        ("from lib import New", SUBMODULES),
        ("from lib import New", ENUM_COPY),
        ("from lib import New", NAME_COPY),
        ("from lib import New", PICKED),
        (
            "import lib\nlow = lib.is_lower(lib.__version__, '3')\nif low:\n    raise RuntimeError",
            PLAIN + "\ndef is_lower(a, b):\n    if a < b:\n        return True",
        ),
        ("try:\n    from lib import New\nexcept New.Error:\n    pass", PLAIN),
        (CAUGHT.format("too_old = True") + "if too_old:\n    raise RuntimeError", PLAIN),
        (
            VERSION + "try:\n    import absent\nexcept ImportError:\n"
            "    if version('lib') > '1':\n        raise ValueError",
            PLAIN,
        ),
        (
            VERSION
            + "parts = version('lib').split('.') + ['0'] * 1\nfor i in range(3):\n    assert parts[i] < '2'",
            PLAIN,
        ),
        (LAZY_IMPORT + "lazy('lib').New", PLAIN),
        (
            "from lib import New",
            "import sys\ndef caller():\n    return sys._getframe(1).f_globals['__name__']\ncaller()",
        ),
        ("from lib import New", "def get(name):\n    return globals()[name]"),
        ("import lib.tools.gone", "import sys, time\nsys.modules[time.ctime()] = sys"),
    ],
)
def test_an_import_that_fails(pair, bare, app, lib):
    write(bare.site / "lib/names.py", "from .core import Old, Base\n__all__ = ['Base']")
    outcome = pair(app, lib=lib)
    assert bare.really_runs("import app")
    finding = outcome.finding("api-version-mismatch")
    assert (finding["severity"], finding["subject"]) == ("error", "app 1.0")
    assert "lib 2.0" in finding["summary"]


@pytest.mark.parametrize(
    ("app", "lib"),
    [
        ("from lib import Old, core", PLAIN),
        ("from lib import Old", GETATTR),
        ("from lib import Old, OldFast", LAZY),
        ("from lib import Old, Bert, FlaxBert", COMPUTED),
        ("if str(1.10) == '1.10':\n    from lib import New", PLAIN),
        ("from lib import New", "def __getattr__(name):\n    return 1"),
        ("from lib import New", "globals()['N' + 'ew'] = 1"),
        ("from lib import New", "import json\nglobals().update(json.loads('{\"New\": 1}'))"),
        ("from lib import New", "exec('New = 1')"),
        ("from lib import New", "import sys, json\nsetattr(sys.modules[__name__], json.loads('\"New\"'), 1)"),
        ("from lib import New", "def f():\n    global New\n    New = 1\nlist(map(lambda g: g(), [f]))"),
        ("from lib import New", "def export(f):\n    globals()['New'] = f\n@export\ndef f(): ..."),
        ("from lib import New", "match 1:\n    case 1:\n        New = 1"),
        ("from lib import New", "with open(__file__) as New:\n    pass"),
        ("from lib import New", "import time\nif time.time():\n    from . import patch"),
        ("def f():\n    x = '''\ndef g(): ...\nfrom lib import New\n'''\ndef h(): ...", PLAIN),
        ("import collections as c, collections.abc as a\nc.Mapping = a.Mapping\nc.Mapping", PLAIN),
        ("from lib import sqrt", "from math import *"),
        ("import lib.old", "import sys\nfrom . import core\nsys.modules['lib.old'] = core"),
        ("import lib.decoder", "import json\n__path__ += json.__path__"),
        ("import lib\nlib.New = 1\nfrom lib import New", PLAIN),
        ("try:\n    from lib import New\nexcept (KeyError, ImportError):\n    New = None", PLAIN),
        ("try:\n    import lib.gone\nexcept Exception:\n    pass\nelse:\n    from lib import New", PLAIN),
        (
            "try:\n    import winreg\n    OK = True\nexcept ImportError:\n    OK = False\n"
            "if OK:\n    import lib.x",
            PLAIN,
        ),
        ("import contextlib\nwith contextlib.suppress(ImportError):\n    from lib import New", PLAIN),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from lib import New", PLAIN),
        ("from __future__ import annotations\nimport lib\ndef f(kind: lib.New): ...", PLAIN),
        (
            "import sys\nif sys.version_info < (3, 6) or sys.platform == 'win32':\n    from lib import New",
            PLAIN,
        ),
        ("import lib\nif hasattr(lib, 'New'):\n    from lib import New", PLAIN),
        ("import time\nif time.time() < 0:\n    from lib import New", PLAIN),
        ("import time\ndef f():\n    if time.time():\n        return\n    from lib import New\nf()", PLAIN),
        ("import os\nif os.environ.get('APP_NEW', '0') == '1':\n    from lib import New", PLAIN),
        ("def later():\n    from lib import New", PLAIN),
        (AVAILABLE + "if is_available('absent'):\n    import absent", PLAIN),
        (VERSION + "if version('lib') >= '3':\n    from lib import New", PLAIN),
        (REQUIRE + "require('lib>=1.0,<3.0')", PLAIN),
        (
            "import lib\nlib.anything(colour=1)\nlib.renamed(colour=1)\nlib.Settings(folder='', steps=2)",
            PLAIN,
        ),
        ("from lib import needs\n@needs(*['old'], new=1)\ndef f(): ...", PLAIN),
        ("from lib import Old\nOld.run(Old(1), True)", PLAIN),
        ("import lib\ntry:\n    lib.checked(regex='a')\nexcept ValueError:\n    pass", PLAIN),
        ("import lib\nlist(map(lambda n: lib.REGISTRY.update(a=n), [1]))\nlib.look_up('a')", PLAIN),
        (
            VERSION + "import lib\nlist(map(lambda n: lib.REGISTRY.update(a=n), [1]))\n"
            "if version('lib') > '1':\n    lib.look_up('a')",
            PLAIN,
        ),
        ("try:\n    import lib.moved\nexcept ImportError:\n    pass", PLAIN),
        ("from lib import Box, Colour\nclass A(Box[int]): ...\nColour['RED'], Colour.RED.name", PLAIN),
        ("from lib import Point\nPoint.x, Point(1).x, Point.mro()", PLAIN),
        (
            "from lib import Old\nOld.walk",
            "from .core import Old\ndef add(f):\n    setattr(Old, f.__name__, f)\n@add\ndef walk(): ...",
        ),
        ("from lib import Old\nif hasattr(Old, 'walk'):\n    Old.walk", PLAIN),
        (CAUGHT.format("New = object") + "class A(New): ...", PLAIN),
        (CAUGHT.format("New = None") + "def f(a: New): ...\nif New:\n    New()", PLAIN),
        ("try:\n    from lib import abs\nexcept ImportError:\n    pass\nabs(1)", PLAIN),
        (TESTER + "if not Has('lib'):\n    from lib import New", PLAIN),
        ("from lib import Old, extra", WRAPPED),
        ("from lib import New", WRAPPED.replace("name)\n    extra", "name, 1)\n    extra")),
        ("import lib\nlib.core", SUBMODULES),
        ("from lib import RED", ENUM_COPY),
        ("from lib import Maybe", NAME_COPY),
        (
            "from lib import MAYBE",
            NAME_COPY.replace("globals()[name] =", "name = name.upper(); globals()[name] = 1 #"),
        ),
        ("from lib import Any", PICKED),
        (LAZY_IMPORT + "lazy('lib').Old", PLAIN),
        ("import lib\nlib.f(1)", "def f(a, key=lambda b, c: b, d=1): ..."),
        (
            "import lib\nlib.find(2)",
            "def find(n):\n    x = 0\n    for _ in range(9):\n        if x == n:\n            return\n"
            "        x = x + 1\n    raise ValueError",
        ),
        ("from lib import New", "import sys\ndef put():\n    sys._getframe(1).f_globals['New'] = 1\nput()"),
        (
            "from lib import New",
            "def put(name):\n    globals()[name] = 1\nlist(map(lambda f: f('New'), [put]))",
        ),
        (
            "import lib.tools.core",
            "import sys\nfrom . import core\nsys.modules[''.join(reversed('eroc.sloot.bil'))] = core\n"
            "from . import tools",
        ),
    ],
)
def test_an_import_that_works(pair, bare, app, lib):
    write(bare.site / "lib/patch.py", "import lib\nlib.New = 1")
    outcome = pair(app, lib=lib)
    assert bare.really_runs("import app") == ""
    assert outcome.ids() == []


def test_the_chain_is_the_real_traceback(pair, bare):
    write(bare.site / "app/inner.py", "import os\n\nfrom lib import New")
    finding = pair("\nfrom . import inner").finding("api-version-mismatch")
    assert finding["evidence"][:2] == [
        "the imports go through app/__init__.py:2",
        "it fails at app/inner.py:3",
    ]
    traceback = bare.really_runs("import app")
    assert 'app/__init__.py", line 2' in traceback
    assert 'app/inner.py", line 3' in traceback


def test_one_cause_gives_one_finding_with_the_declared_bound(pair, bare):
    bare.package("tool", requires=["app"], init="import app")
    outcome = pair("from lib import New", requires=["lib>=3"])
    assert outcome.ids() == ["api-version-mismatch"]
    finding = outcome.finding("api-version-mismatch")
    assert "`import tool`" in " ".join(finding["evidence"])
    assert "app requires lib>=3" in finding["evidence"]


def test_a_lazy_name_counts_if_the_description_shows_it(pair, bare, gpuready):
    assert pair("", lib=LAZY).ids() == []
    with (bare.site / "lib-2.0.dist-info/METADATA").open("a") as metadata:
        metadata.write("\n>>> from lib import Old, Heavy\n")
    assert (
        gpuready("check", "--json", "--python", bare.folder).finding("api-version-mismatch")["subject"]
        == "lib 2.0"
    )
    assert bare.really_runs("from lib import Heavy")


def test_missing_modules(pair):
    assert pair("import plots", requires=["plots; extra == 'all'"]).ids() == []
    assert pair("import plots").ids("error") == ["requirement-unmet"]
    assert pair("import yaml", requires=["PyYAML"]).ids() == ["requirement-unmet"]
    finding = pair("import pkg_resources").finding("requirement-unmet")
    assert "setuptools<82" in finding["fix"][0]["command"]
    changes_path = "import sys\nsys.path.append(__file__)\n"
    assert pair(changes_path + "import plots").ids() == []
    assert pair(changes_path + "import pkg_resources").ids("error") == ["requirement-unmet"]


def test_an_extra_of_another_package_excuses_nothing(pair, bare):
    bare.package("html-tools", requires=["cleaner; extra == 'clean'"], init="import cleaner")
    assert pair("").ids() == []
    assert "cleaner" in pair("import html_tools").finding("requirement-unmet")["summary"]


def test_a_refusal_gives_the_packages_own_words(pair):
    assert (
        "it says: this module has moved"
        in pair("import lib.moved").finding("api-version-mismatch")["evidence"]
    )
    assert pair("", lib="raise ImportError('not for import')").ids() == []


def test_a_stray_top_level_module_is_not_imported(pair, bare, gpuready):
    bare.package("app-skinny")
    write(bare.site / "linter_plugins/__init__.py", "import absent")
    with (bare.site / "app_skinny-1.0.dist-info/RECORD").open("a") as record:
        record.write("\napp/__init__.py,,\nlinter_plugins/__init__.py,,\n")
    shutil.rmtree(bare.site / "app_skinny")
    assert pair("").ids("error") == []


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("from fractions import gcd", "gcd from fractions"),
        ("from typing import TypeIs", "TypeIs from typing"),
        (
            "import lib, dataclasses\n@dataclasses.dataclass\nclass A:\n    b: lib.Base = lib.Base()",
            "mutable",
        ),
    ],
)
def test_code_for_another_python(pair, bare, source, said):
    outcome = pair(source)
    if bare.really_runs("import app"):
        assert said in outcome.finding("api-version-mismatch")["summary"]
    else:
        assert outcome.ids() == []


def test_a_script_that_is_named_is_reached(pair, bare, tmp_path):
    source = "import lib\ndef main():\n    lib.Settings(colour=1)\nif __name__ == '__main__':\n    main()\n"
    script = write(tmp_path / "code/train.py", source)
    finding = pair("", script).finding("api-version-mismatch")
    assert (finding["severity"], finding["location"]) == ("error", {"file": str(script), "line": 3})
    assert "colour" in bare.really_runs(source)
    assert pair("", script.parent).ids("warning") == ["api-version-mismatch"]


@pytest.mark.parametrize(
    ("name", "encoding", "ending"),
    [
        ("a.py", "utf-8-sig", "\r\n"),
        ("a.py", "utf-16", "\r\n"),
        ("a.py", "shift_jis", "\n"),
        ("A.PY", "utf-8", "\r"),
    ],
)
def test_a_script_as_editors_save_it(pair, tmp_path, name, encoding, ending):
    source = "# 表示\nimport lib\ndef main():\n    lib.New\nmain()\n".replace("\n", ending)
    script = write(tmp_path / "code" / name, source.encode(encoding))
    assert pair("", script).finding("api-version-mismatch")["location"]["line"] == 4


def test_a_scripts_own_modules_come_first(pair, tmp_path):
    write(tmp_path / "code/lib.py", "New = 1")
    assert pair("", write(tmp_path / "code/train.py", "from lib import New")).ids() == []


def test_a_notebook(pair, tmp_path):
    def notebook(first_line):
        cells = [
            {"cell_type": "markdown", "source": ["from lib import Prose\n"]},
            {"cell_type": "code", "source": [first_line, "from lib import New\n"]},
        ]
        return write(tmp_path / "code/try.ipynb", json.dumps({"cells": cells}, indent=1))

    path = notebook("%matplotlib inline\n")
    finding = pair("", path).finding("api-version-mismatch")
    assert finding["severity"] == "error"
    assert "import New" in path.read_text().splitlines()[finding["location"]["line"] - 1]
    assert pair("", notebook("!pip install -U lib\n")).ids("error") == []
    assert pair("", write(path, "{")).skipped("api-version-mismatch")


def test_a_call_that_no_import_runs_is_a_warning(pair):
    outcome = pair("from lib import Settings\ndef later():\n    Settings(colour=1)")
    assert outcome.ids("warning") == outcome.ids() == ["api-version-mismatch"]


def test_a_snapshot_gives_the_same_findings(pair, bare, gpuready, tmp_path):
    findings = pair("from lib import New").json["findings"]
    saved = write(tmp_path / "saved.json", gpuready("snapshot", "--python", bare.folder).out)
    shutil.rmtree(bare.site)
    again = gpuready("check", "--json", "--snapshot", saved, "--gpu", "A100", "--driver", "570.86.15")
    assert again.json["findings"] == findings != []
    assert gpuready("check", "--snapshot", saved, "--import").status == 2


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    f()\n    f()\nf()",
        "x = [1]\n" + "x += x\n" * 100,
        "x = " + "(" * 5000,
        "x = 1" + " + 1" * 9000,
        "x = ['a' * 1]\n" + "x += x\n" * 13 + "for a in x:\n    for b in x:\n        a.join(x + [b in x])",
    ],
    ids=["recursion", "growth", "brackets", "sum", "loops"],
)
def test_code_without_end_is_given_up(pair, source):
    assert pair(source).status == 0


@pytest.mark.parametrize(
    ("version", "built", "variables", "ids"),
    [
        ("0.45.0", "128", {}, []),
        ("0.45.0", "126", {}, ["ext-kernels-missing"]),
        ("0.45.0", "126", {"BNB_CUDA_VERSION": "126"}, []),
        ("0.50.0", "126", {}, []),
        ("0.50.0", "130", {}, ["ext-kernels-missing"]),
    ],
)
def test_a_library_that_is_picked_by_cuda_version(env, check, version, built, variables, ids):
    library = Path(env.site, f"bitsandbytes/libbitsandbytes_cuda{built}.so")
    write(library, (env.site / "torch/lib/libc10.so").read_bytes())
    env.package("bitsandbytes", version)
    assert check(**variables).ids() == ids


def test_only_import_runs_the_code(pair, tmp_path):
    source = f"open({str(tmp_path / 'ran')!r}, 'w')\nprint('noise')"
    assert pair(source).ids() == []
    assert not (tmp_path / "ran").exists()
    assert pair(source, "--import").ids() == []
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "severity", "said"),
    [
        ("1 / 0", "error", "ZeroDivisionError"),
        ("import os\nos.kill(os.getpid(), 11)", "error", "signal 11"),
        ("import os\nos._exit(0)", "error", "status 0"),
        ("import time\ntime.sleep(60)", "warning", "--import-timeout"),
    ],
)
def test_import_finds_what_the_source_does_not_show(pair, source, severity, said):
    finding = pair(source, "--import", "--import-timeout", "3").finding("import-failed")
    assert (finding["severity"], finding["subject"]) == (severity, "app 1.0")
    assert said in finding["summary"]


def test_import_confirms_or_overrules(pair, bare):
    outcome = pair("from lib import New", "--import")
    assert outcome.ids() == ["api-version-mismatch"]
    assert "ImportError: cannot import name 'New'" in outcome.finding("api-version-mismatch")["evidence"][-1]
    write(bare.site / "patch.pth", "import lib; lib.New = 1")
    assert pair("from lib import New", "--import").ids() == []
