"""requirements.txt as people write it."""

import pytest

from support.environments import write
from support.indexes import Index, sha256
from support.stacks import package_files, planned

A100 = ("--gpu", "A100", "--driver", "570.86.15")
TEXT = """# 学習用
--extra-index-url {index}/whl/cu128
-r more/base.txt
--constraint=more/pins.txt
Torch == 2.8.0 \\
    --hash=sha256:{torch}  # why
einops[fast]  >=0.1 ; sys_platform == "linux"
pywin32; sys_platform == 'win32'

-e .
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp932", "\r")]
)
def test_the_folders_file_is_read_in_any_spelling(world, encoding, newline):
    world.index.wheel("six", "1.0")
    world.index.wheel("regex", "1.0")
    text = TEXT.format(index=world.index.url, torch=sha256(world.index.torch("2.8.0", "12.8"))).replace(
        "\n", newline
    )
    write(world.project / "requirements.txt", text.encode(encoding))
    write(world.project / "more/base.txt", "six\nregex\n-r ../requirements.txt\nregex<2")
    write(world.project / "more/pins.txt", "six<2\nunused==1\n")
    versions = {name: package["version"] for name, package in planned(world("plan", *A100)).items()}
    assert versions == {"torch": "2.8.0", "einops": "99.0", "six": "1.0", "regex": "1.0"}


def test_the_file_is_left_alone_and_followed_at_each_run(world):
    path = write(world.project / "requirements.txt", "einops  # mine\n")
    assert world("setup", *A100).status == 0
    before = world.files
    assert (world("setup").status, world.files, path.read_text()) == (0, before, "einops  # mine\n")
    write(path, "einops\nsix\n")
    assert "six" in planned(world("setup"))


def test_paths_and_urls_get_their_names(world):
    wheel = world.index.wheel("local", "1.0", under="elsewhere")
    remote = world.index.wheel("remote", "1.0", under="elsewhere")
    write(world.project / "wheels" / wheel.name, wheel.read_bytes())
    path = write(
        world.folder / "list.txt",
        f"./wheels/{wheel.name}\n{world.index.url}/elsewhere/remote/{remote.name}\n",
    )
    assert {"local", "remote"} < set(planned(world("plan", "-r", path, *A100)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("six\nnumpy=>1\n", "requirements.txt, line 2"),
        ("-r absent.txt", "absent.txt"),
        ("-r", "needs a value"),
        ("six --global-option=x", "--global-option cannot be carried out"),
        ("--frobnicate", "--frobnicate is not an option"),
        ("-i https://${UNSET}@example.invalid/simple", "UNSET is not set"),
        ("a @ https://example.invalid/a.whl?token=x", "a secret in its path or query"),
        ("-e ./absent", "absent has no pyproject.toml"),
        ("# nothing\n", "name what to install"),
    ],
)
def test_a_bad_file_is_named(world, text, message):
    write(world.project / "requirements.txt", text)
    outcome = world("plan", "--offline", *A100)
    assert outcome.status == 2 and message in outcome.err


def test_a_deleted_line_is_gone_at_the_next_run(world):
    world.index.wheel("six", "1.0")
    path = write(world.project / "requirements.txt", "-c pins.txt\nsix\neinops\n")
    pins = write(world.project / "pins.txt", "six<2\n")
    world("setup", "regex", *A100)
    assert world.installed == ["einops-99.0", "regex-99.0", "six-1.0", "torch-2.10.0"]
    write(path, "-c pins.txt\nsix\n")
    write(pins, "six>=2\n")
    assert world("setup").status == 0
    assert world.installed == ["regex-99.0", "six-99.0", "torch-2.10.0"]
    assert "einops" not in (world.project / "pyproject.toml").read_text()
    assert world.uv("sync", "--locked", "--check") == 0


def test_a_typed_version_replaces_a_line_until_that_line_changes(world):
    for version in ("1.0", "2.0"):
        world.index.wheel("six", version)
    path = write(world.project / "requirements.txt", "six==1.0\n")
    world("setup", "six==2.0", *A100)
    outcome = world("setup")
    assert "six-2.0" in world.installed and "six==1.0 (requirements.txt, line 1)" in outcome.out
    write(path, "six==99.0\n")
    assert (world("setup").status, "six-99.0" in world.installed) == (0, True)


def test_a_bare_line_does_not_erase_the_projects_bound(world):
    world.index.wheel("six", "1.0")
    write(
        world.project / "pyproject.toml", '[project]\nname = "me"\nversion = "1"\ndependencies = ["six<2"]\n'
    )
    world("setup", "-r", write(world.project / "requirements.txt", "six\n"), *A100)
    assert "six-1.0" in world.installed


def test_hashes_decide_which_file_is_installed(world):
    wanted = world.index.wheel("fast", "1.0", {"fast/__init__.py": "kind = 'pure'"})
    world.index.wheel(
        "fast", "1.0", {"fast/__init__.py": "kind = 'other'"}, tag="py3-none-manylinux_2_17_x86_64"
    )
    path = write(world.project / "requirements.txt", f"fast==1.0 --hash=sha256:{'0' * 64}\n")
    assert "requirements.txt, line 1" in world("setup", *A100).finding("hash-mismatch")["text"]
    write(path, f"--require-hashes\nfast==1.0 --hash=sha256:{sha256(wanted)}\n")
    assert "torch 2.10.0 has no --hash" in world("setup", *A100).finding("hash-mismatch")["text"]
    assert not (world.project / ".venv").exists()
    write(path, f"fast==1.0 --hash=sha256:{sha256(wanted)}\n")
    assert world("setup", *A100).status == 0
    assert world.really_runs("import fast; assert fast.kind == 'pure'") == ""


@pytest.mark.parametrize(
    "options",
    [
        "-i {private}/simple",
        "-i {public}/simple --extra-index-url {private}/simple",
        "--no-index\n-f {folder}/simple/ours\n--find-links={folder}/simple/torch",
    ],
)
def test_a_private_index_is_never_passed_over(world, options):
    private = Index(world.folder / "private")
    private.torch("2.10.0", "12.8")
    private.wheel("ours", "1.0")
    world.index.wheel("ours", "9.0")
    text = options.format(private=private.url, public=world.index.url, folder=private.folder)
    write(world.project / "requirements.txt", f"{text}\nours\n")
    outcome = world("setup", *A100)
    private.close()
    assert world.installed == ["ours-1.0", "torch-2.10.0"], outcome


def test_formats_and_pre_releases_are_chosen_as_the_options_say(world):
    world.index.wheel("six", "100.0rc1")
    world.index.wheel("slow", "1.0")
    world.sdist("slow", "2.0", {"setup.py": "raise SystemExit(1)"})
    write(world.project / "requirements.txt", "--pre\n--only-binary slow\nsix\nslow\n")
    assert world("setup", *A100).status == 0
    assert world.installed == ["six-100.0rc1", "slow-1.0", "torch-2.10.0"]


def test_a_repository_without_a_name_is_asked_for_it(world):
    folder = world.git_repository("checkout", package_files("inner-name", ["six"]))
    write(world.project / "requirements.txt", f"git+file://{folder}\n")
    assert world("setup", *A100).status == 0
    assert world.installed == ["inner_name-1.0", "six-99.0", "torch-2.10.0"]


def test_pytorchs_index_in_a_file_says_which_cuda_to_prefer(world):
    world.torch_build("2.8.0", "12.6")
    write(world.project / "requirements.txt", f"--index-url {world.index.url}/whl/cu126\ntorch==2.8.0\nsix\n")
    assert planned(world("plan", *A100))["torch"]["version"] == "2.8.0+cu126"
    outcome = world("plan", "--gpu", "B200", "--driver", "570.86.15")
    assert outcome.json["plan"]["cuda"] == "12.8" and "CUDA 12.6" in outcome.json["plan"]["left_out"][0]
