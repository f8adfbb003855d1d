"""Which changes `fix` chooses. Real uv resolves and installs, and the real import is the oracle."""

import os
import platform

import pytest

from support.environments import library, write
from support.repairs import changes, files_in
from support.stacks import package_files, source_tree, write_files

# Reading the source cannot tell that this fails.
HIDDEN_FAULT = "import base\nif eval('base.level') > 1:\n    raise RuntimeError('no good')"


@pytest.mark.parametrize("dates", [True, False])
def test_the_provider_goes_back_to_the_importers_time(shop, dates):
    shop.install(*shop.skewed_pair(dates=dates))
    assert shop.repairs("import app") == {"base": ("2.0", "1.1")}


def test_candidates_are_read_and_their_ranges_not_trusted(shop):
    shop.install(*shop.skewed_pair())
    shop.release("other", "1.0", "from base import new", ["base"], date="2024-01-05")
    shop.release("app", "1.1", "from base import old", ["base>=2"], date="2024-01-10")
    shop.release("app", "1.2", "from base import new", ["base"], date="2024-06-01")
    shop.install("other")
    assert shop.repairs("import app, other") == {"app": ("1.0", "1.2")}


def test_one_change_cures_several_faults(shop):
    shop.install(*shop.skewed_pair())
    for name in ("app", "second", "third"):
        if name != "app":
            shop.release(name, "1.0", "from base import old", ["base"], date="2023-02-01")
            shop.install(f"{name}==1.0")
        shop.release(name, "1.1", "from base import new", ["base"], date="2024-01-10")
    assert shop.repairs("import app, second, third") == {"base": ("2.0", "1.1")}


def test_separate_faults_are_cured_in_one_run(shop):
    shop.install(*shop.skewed_pair(), *shop.skewed_pair("tool", "core"))
    assert shop.repairs("import app, tool") == {"base": ("2.0", "1.1"), "core": ("2.0", "1.1")}


def test_what_the_new_release_needs_changes_with_it_and_nothing_else(shop):
    shop.release("base", "1.0", "old = 1", ["helper<2", "extra-part"], date="2023-01-01")
    shop.release("base", "2.0", "", ["helper"], date="2024-01-01")
    shop.release("app", "1.0", "from base import old", ["base"], date="2023-02-01")
    for name in ("helper", "bystander", "extra-part"):
        for version, date in (("1.0", "2022-01-01"), ("2.0", "2024-01-01"), ("3.0", "2025-01-01")):
            shop.release(name, version, date=date)
    shop.release("odd", "1.0", requires=["bystander<2"])
    shop.install("app", "base", "helper==2.0", "bystander==2.0", "odd")
    expected = {"base": ("2.0", "1.0"), "helper": ("2.0", "1.0"), "extra-part": (None, "1.0")}
    assert shop.repairs("import app") == expected


def test_the_failing_packages_own_ranges_are_met_afterwards(shop):
    shop.install(*shop.skewed_pair())
    shop.release("app", "1.5", "from base import old", ["base", "six<99"], date="2023-02-01")
    shop.release("six", "1.0", date="2021-01-01")
    shop.install("app==1.5", "six==99.0")
    assert shop.fix("--yes").status == 0
    assert shop.uv("pip", "check", "--python", shop.folder) == 0


def test_a_missing_requirement_is_installed(shop):
    shop.release("base", "1.0", date="2022-01-01")
    shop.release("base", "2.0", date="2025-01-01")
    shop.release("app", "1.0", "import base", ["base"], date="2023-01-01")
    shop.install("app")
    assert shop.repairs("import app") == {"base": (None, "1.0")}


def test_what_an_extra_lacks_is_installed(shop):
    shop.index.wheel("real-name", "1.0", {"other_name.py": ""})
    files = {"base/__init__.py": "", "base/web.py": "import other_name"}
    shop.index.wheel("base", "1.0", files, ["real-name; extra == 'web'"], headers=["Provides-Extra: web"])
    shop.release("app", "1.0", "import base.web", ["base[web]"])
    shop.install("app", "base")
    assert shop.repairs("import app") == {"real-name": (None, "1.0")}


def test_a_provider_that_others_use_is_not_taken_back_needlessly(shop):
    shop.install(*shop.skewed_pair())
    shop.release("app", "1.1", "from base import new", ["base"], date="2024-01-10")
    shop.release("other", "1.0", "def work():\n    from base import new", ["base"], date="2024-01-05")
    shop.install("other")
    assert shop.repairs("import app, other; other.work()") == {"app": ("1.0", "1.1")}


def test_a_yanked_release_can_be_left(shop):
    shop.install(*shop.skewed_pair())
    page = shop.index.folder / "simple/base/index.html"
    page.write_text(
        page.read_text()
        .replace(">base-2.0", " data-yanked>base-2.0")
        .replace(">base-1.1", " data-yanked>base-1.1")
    )
    assert shop.repairs("import app") == {"base": ("2.0", "1.0")}


def test_a_release_that_hangs_is_no_cure(shop):
    shop.release("app", "1.0", "from base import never", ["base"])
    shop.release("app", "2.0", "import time\ntime.sleep(600)")
    shop.install("app==1.0", shop.skewed_pair("unused")[1])
    assert "--import-timeout" in shop.refuses("--import-timeout", 2, cause="import-failed")


@pytest.mark.parametrize("code", ["import os\nos.environ['API_KEY']", "exec('raise PermissionError(13)')"])
def test_no_release_is_tried_against_a_fault_of_the_machine(shop, code):
    shop.release("app", "1.0")
    shop.release("app", "2.0", code)
    shop.install("app")
    assert "this machine or a setting" in shop.refuses()


def test_pkg_resources_comes_back(shop):
    shop.index.wheel("setuptools", "81.0", {"pkg_resources/__init__.py": ""})
    shop.release("app", "1.0", "import pkg_resources")
    shop.install("app")
    assert shop.repairs("import app") == {"setuptools": (None, "81.0")}


def test_a_module_name_is_not_taken_for_a_package_name(shop):
    shop.release("inhouse", "1.0")
    write(shop.project / "train.py", "import inhouse")
    shop.install("six")
    shop.fix("--yes", shop.project / "train.py")
    assert not (shop.site / "inhouse").exists()


def test_the_users_own_script_counts(shop):
    shop.skewed_pair()
    shop.install("base")
    script = write(shop.project / "train.py", "from base import old")
    assert shop.repairs("from base import old", script) == {"base": ("2.0", "1.1")}


def test_a_fault_that_only_an_import_shows_is_tried_until_it_works(shop):
    for version, level, date in (
        ("1.0", 1, "2022-01-01"),
        ("2.0", 2, "2023-01-01"),
        ("3.0", 3, "2024-01-01"),
    ):
        shop.release("base", version, f"level = {level}", date=date)
    shop.release("app", "1.0", HIDDEN_FAULT, ["base"], date="2023-02-01")
    shop.install("app", "base")
    assert changes(shop.fix("--dry-run")) == {"base": ("3.0", "2.0")}
    assert shop.repairs("import app") == {"base": ("3.0", "1.0")}


def test_a_second_round_cures_what_only_an_import_shows(shop):
    shop.release("base", "1.0", "level = 1", date="2022-01-01")
    shop.release("base", "2.0", "level = 2", date="2024-01-01")
    shop.release("app", "1.0", HIDDEN_FAULT, ["base"], date="2023-02-01")
    shop.install("app", "base", *shop.skewed_pair("tool", "core"))
    assert shop.repairs("import app, tool") == {"base": ("2.0", "1.0"), "core": ("2.0", "1.1")}


def test_what_a_built_package_needs_is_met_afterwards(shop):
    shop.release("app", "2.0", "from base import never", ["base"])
    shop.install("app", shop.skewed_pair("unused")[1])
    shop.world.sdist("app", "1.0", package_files("app", ["base<2"]))
    assert shop.repairs("import app") == {"app": ("2.0", "1.0"), "base": ("2.0", "1.1")}


def test_a_change_that_breaks_another_import_is_taken_back(shop):
    shop.install(*shop.skewed_pair())
    shop.release("other", "1.0", "import base\neval('base.new')", ["base"], date="2024-01-05")
    shop.install("other")
    assert "app 1.0" in shop.refuses()


def test_a_release_without_the_module_is_no_cure(shop):
    shop.release("app", "1.0", "from base import never", ["base"])
    shop.index.wheel("app", "2.0", {"renamed.py": ""})
    shop.install("app==1.0", shop.skewed_pair("unused")[1])
    assert "app 1.0" in shop.refuses()


def test_one_fault_is_cured_although_another_has_no_cure(shop):
    shop.release("lost", "1.0", "from base import never", ["base"])
    shop.install(*shop.skewed_pair("tool", "core"), *shop.skewed_pair()[1:], "lost")
    outcome = shop.fix("--yes")
    assert (outcome.status, changes(outcome)) == (1, {"core": ("2.0", "1.1")})
    assert (outcome.json["repair"]["applied"], outcome.json["repair"]["verified"]) == (True, False)
    assert outcome.finding("no-repair")["subject"] == "lost 1.0"


def test_a_namesake_that_hides_the_right_module_is_removed(shop):
    shop.index.wheel("py-tokens", "1.0", {"tokens.py": "encode = 1"})
    shop.release("tokens", "1.0")
    shop.release("app", "1.0", "from tokens import encode", ["py-tokens"])
    shop.install("app", "py-tokens", "tokens")
    assert shop.repairs("import app") == {"py-tokens": ("1.0", "1.0"), "tokens": ("1.0", None)}


def test_deleted_files_come_back(shop):
    shop.release("app", "1.0", "from . import part", part="")
    shop.install("app")
    (shop.site / "app/part.py").unlink()
    assert shop.repairs("import app") == {"app": ("1.0", "1.0")}


def test_a_damaged_library_is_not_taken_from_the_cache(shop, tmp_path):
    built = library(tmp_path / "_C.so").read_bytes()
    shop.index.wheel("app", "1.0", {"app/__init__.py": "from . import _C", "app/_C.so": built})
    shop.install("app")
    os.truncate(shop.site / "app/_C.so", 600)  # and so its hard link in the cache
    assert shop.repairs("import app") == {"app": ("1.0", "1.0")}


@pytest.mark.parametrize("kind", ["editable", "folder", "link", "namesake", "classifier"])
def test_local_and_private_packages_stay(shop, kind, tmp_path):
    shop.skewed_pair()
    shop.release("app", "1.1", "from base import new", ["base"], date="2024-01-10")
    shop.release("other", "1.0", "from base import new", ["base"], date="2024-01-05")
    shop.install("base", "other")
    if kind in ("editable", "folder"):
        files = {**package_files("app", ["base"]), "app/__init__.py": "from base import old"}
        shop.install(*(["-e"] if kind == "editable" else []), write_files(tmp_path / "app", files))
    elif kind == "link":
        shop.install("app==1.0")
        (shop.site / "app").symlink_to((shop.site / "app").rename(tmp_path / "checkout"))
    else:
        shop.install("app==1.0")
        metadata = shop.site / "app-1.0.dist-info/METADATA"
        text = metadata.read_text() + ("Author: us\n" if kind == "namesake" else "Classifier: Private :: x\n")
        metadata.unlink()
        metadata.write_text(text)
    assert "stays as it is" in shop.refuses()


def test_nothing_is_built_and_nothing_large_is_fetched_before_the_user_agrees(shop):
    shop.release("app", "2.0", "from base import old", ["base>=1.2"])
    shop.install("app==2.0", shop.skewed_pair()[1], "torch==2.8.0")
    large = shop.release("base", "1.2", "old = 1", date="2023-01-20")
    os.truncate(large, 60 << 20)
    shop.release("tool", "1.0", "from core import old", ["core"])
    shop.release("core", "2.0")
    shop.world.sdist("core", "1.0")
    shop.install("tool", "core")
    fetched = []
    handler = shop.index.server.RequestHandlerClass.func
    usual = handler.copyfile
    handler.copyfile = lambda self, *files: fetched.append(self.path) or usual(self, *files)
    outcome = shop.fix("--dry-run")
    assert changes(outcome) == {"base": ("2.0", "1.2"), "core": ("2.0", "1.0")}
    assert outcome.json["repair"]["changes"][0]["download_bytes"] == 60 << 20
    assert not [path for path in fetched if path.endswith((large.name, ".tar.gz"))]
    assert shop.world.builds == []


def test_torch_stays_when_it_is_not_the_fault(shop):
    shop.index.wheel(
        "torch", "2.9.0", {"torch/__init__.py": "fresh = 1", "torch/version.py": "cuda = '12.8'"}
    )
    shop.release("app", "2.0", "from torch import fresh", ["torch"])
    shop.install("torch==2.8.0", "app")
    assert "torch stays" in shop.refuses()
    shop.release("app", "1.0", "import torch", ["torch"])
    assert shop.repairs("import app") == {"app": ("2.0", "1.0")}


def test_an_unreachable_index_is_named(shop, closed_port):
    shop.install(*shop.skewed_pair())
    assert closed_port in shop.refuses(cause="index-unreachable", UV_DEFAULT_INDEX=closed_port)


def test_a_package_from_pips_private_index_is_not_taken_from_uvs_public_one(shop):
    shop.install(*shop.skewed_pair())
    for name in ("app", "base"):
        shop.index.wheel(name, "0.1", {f"{name}/__init__.py": "old = 1"}, under="mirror")
        installer = next(shop.site.glob(f"{name}-*/INSTALLER"))
        installer.unlink()
        installer.write_text("pip")
    settings = shop.folder / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("uv = ", "made = "))
    write(shop.folder / "pip.conf", f"[global]\nindex-url = {shop.index.url}/simple\n")
    assert "stays as it is" in shop.refuses(UV_DEFAULT_INDEX=f"{shop.index.url}/mirror")


@pytest.mark.parametrize("file", ["pip.conf", "uv.toml"])
def test_the_index_of_the_environment_or_of_uv_pip_is_used(shop, file, closed_port):
    shop.install(*shop.skewed_pair())
    if file == "pip.conf":
        write(shop.folder / file, f"[global]\nindex-url = {shop.index.url}/simple\n")
    else:
        write(shop.gpuready.home / ".config/uv" / file, f'[pip]\nindex-url = "{shop.index.url}/simple"\n')
    assert shop.repairs("import app", UV_DEFAULT_INDEX=None, HTTPS_PROXY=closed_port) == {
        "base": ("2.0", "1.1")
    }


def test_a_folder_of_wheels_is_enough(shop, tmp_path):
    shop.install(*shop.skewed_pair(), "six")
    for wheel in (shop.index.folder / "simple").glob("base/*.whl"):
        write(tmp_path / "wheels" / wheel.name, wheel.read_bytes())
    settings = {"UV_DEFAULT_INDEX": None, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path / "wheels"}
    assert shop.repairs("import app", **settings) == {"base": ("2.0", "1.1")}


def test_a_password_reaches_its_index_and_no_file(shop):
    shop.install(*shop.skewed_pair())
    shop.index.credentials = "ada:s3cret-word"
    outcome = shop.fix(
        "--yes", UV_DEFAULT_INDEX=shop.index.url.replace("//", "//ada:s3cret-word@") + "/simple"
    )
    assert changes(outcome) == {"base": ("2.0", "1.1")}
    assert "s3cret" not in outcome.out + outcome.err + repr(files_in(shop.folder))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the expected builds are x86_64's")
class TestTorchAndExtensions:
    def test_a_torch_that_the_driver_cannot_run_is_replaced_with_its_libraries(self, shop):
        for name in ("nvidia-cublas", "nvidia-cublas-cu12"):
            shop.index.wheel(name, "1.0", {"nvidia/shared.txt": name})
        shop.index.torch("2.13.0", "13.0", vision="0.28.0", requires=["nvidia-cublas"])
        shop.index.torch("2.10.0", "12.8", vision="0.25.0", requires=["nvidia-cublas-cu12"])
        shop.install("torch==2.13.0", "torchvision==0.28.0", "nvidia-cublas")
        assert shop.repairs("import torch") == {
            "torch": ("2.13.0", "2.10.0"),
            "torchvision": ("0.28.0", "0.25.0"),
            "nvidia-cublas": ("1.0", None),
            "nvidia-cublas-cu12": (None, "1.0"),
        }

    def test_a_cpu_torch_becomes_the_cuda_build_of_the_same_release(self, shop):
        shop.install(shop.index.torch("2.8.0+cpu", None, under="whl/cpu"))
        (shop.site / "torch-2.8.0+cpu.dist-info/direct_url.json").unlink()
        assert shop.repairs("import torch") == {"torch": ("2.8.0+cpu", "2.8.0")}

    def broken_extension(self, shop, name, version, tmp_path):
        module = name.replace("-", "_")
        built = library(tmp_path / "_C.so", uses=["_ZN3c104goneEv"]).read_bytes()
        files = {f"{module}/__init__.py": "from . import _C", f"{module}/_C.so": built}
        wheel = shop.index.wheel(name, version, files)
        shop.install("torch==2.8.0", f"{name}=={version}")
        return wheel

    def test_a_companion_follows_torch(self, shop, tmp_path):
        self.broken_extension(shop, "torchvision", "0.25.0", tmp_path)
        shop.index.torch("2.8.0", "12.8", vision="0.23.0")
        assert shop.repairs("import torchvision") == {"torchvision": ("0.25.0", "0.23.0")}

    def test_a_known_extension_gets_the_wheel_for_this_torch(self, shop, tmp_path):
        self.broken_extension(shop, "flash-attn", "2.8.3", tmp_path)
        shop.world.makers_wheel("flash-attn", "2.8.3", "2.8")
        assert shop.repairs("import flash_attn, flash_attn_2_cuda") == {"flash-attn": ("2.8.3", "2.8.3")}
        assert shop.world.builds == []

    def test_without_a_wheel_it_is_compiled_against_this_torch(self, shop, tmp_path):
        self.broken_extension(shop, "flash-attn", "2.8.3", tmp_path).unlink()
        shop.world.sdist("flash-attn", "2.8.3", source_tree("flash-attn", "2.8.3"))
        assert "CUDA toolkit 12.8" in shop.refuses("--toolkit", "12.8")
        assert shop.repairs("import flash_attn", *shop.world.toolkit("12.8")) == {
            "flash-attn": ("2.8.3", "2.8.3")
        }
        [build] = shop.world.builds
        assert (build["torch"], build["TORCH_CUDA_ARCH_LIST"]) == ("2.8.0", "8.0")

    def test_an_unknown_extension_is_compiled_again_and_a_failed_build_harms_nothing(self, shop, tmp_path):
        self.broken_extension(shop, "my-ops", "1.0", tmp_path)
        shop.world.sdist("my-ops", "1.0")
        assert "no compiler today" in shop.refuses(cause="install-failed", BUILD_ERROR="no compiler today")
        assert shop.repairs("from my_ops import torch") == {"my-ops": ("1.0", "1.0")}
