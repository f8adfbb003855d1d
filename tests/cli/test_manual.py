"""The manual says only what is so: its links lead somewhere, and its commands and samples are real."""

import functools
import re
import runpy
import subprocess

import pytest

from support.environments import write
from support.program import BINARY, REPOSITORY

PAGES = [REPOSITORY / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")]
PAGES += sorted((REPOSITORY / "docs").rglob("*.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Flags of other programs that the pages name without their command.
PIP_FLAGS = """--config-settings --extra-index-url --hash --no-binary --no-index --only-binary --pre
    --prefer-binary --require-hashes --trusted-host --use-feature"""
FOREIGN_FLAGS = {"--every", "--nv", "--source", *PIP_FLAGS.split()}


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@functools.cache
def help_of(*command):
    return subprocess.check_output([BINARY, "help", *command], text=True)


def commands():
    return re.findall(r"^  (\w+) ", help_of().split("\nCommands\n")[1], re.MULTILINE)


def flags_of(*command):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_of(*command), re.MULTILINE))


def unknown_in(code):
    """The commands and flags that calls of gpuready in `code` use, and that do not exist."""
    unknown = []
    for call in re.findall(r"(?:\bgpuready|\./dev run) +([a-z][^|;)#>\n]*)", code.replace("\\\n", "")):
        command, *rest = call.split(" -- ")[0].split()
        if command in commands():
            kind = rest[:1] if command == "emit" else []
            flags = {word.split("=")[0] for word in rest if re.match(r"--\w", word)}
            unknown += [f"{command} {flag}" for flag in sorted(flags - flags_of(command, *kind))]
        elif command != "help":
            unknown.append(command)
    return unknown


def test_links_resolve_and_every_page_is_reached():
    reached = set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {link}"
            reached |= {target} - {page}
    assert set(PAGES[1:]) <= reached


def test_the_commands_and_flags_that_are_shown_exist():
    assert unknown_in("gpuready chek; gpuready emit host --spot --os a") == ["chek", "emit --spot"]
    every_flag = flags_of().union(*map(flags_of, commands()))
    for page in PAGES:
        spans = re.findall(r"`([^`]+)`", prose(page))
        typed = re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.MULTILINE)
        named = [f"gpuready {span}" for span in spans if span.split()[0] in commands()]
        code = "\n".join([*blocks(page, "sh"), *typed, *spans, *named])
        assert unknown_in(re.sub(r"(?<!\S)#.*|--(gpuready|with) \S+", "", code)) == [], page.name
        alone = {match[0] for span in spans if (match := re.match(r"--[\w-]+", span))}
        assert alone - every_flag - FOREIGN_FLAGS == set(), page.name
        for task in re.findall(r"\./dev ([a-z][\w-]+)", page.read_text()):
            assert re.search(rf"^  {task} ", (REPOSITORY / "dev").read_text(), re.MULTILINE), page.name


def test_the_examples_in_help_use_what_exists():
    for command in ["", *commands()]:
        examples = help_of(*command.split()).partition("\nExamples\n")[2].split("\n\n")[0]
        assert unknown_in(re.sub(r"#.*", "", examples)) == []
    assert "gpuready setup -r requirements.txt" in help_of("setup")


@pytest.mark.parametrize("name", ["situations.md", "extending.md"])
def test_samples_are_what_the_program_prints(gpuready, tmp_path, name):
    page = REPOSITORY / "docs" / name
    recipes = "\n".join(blocks(page, "toml"))
    data = write(tmp_path / "data/recipes.toml", recipes).parent
    variables = gpuready.environment({"GPUREADY_DATA": data, "PATH": f"{BINARY.parent}:/usr/bin:/bin"})
    samples = re.findall(r"^\$ (.*)\n((?:[^$].*\n)+)", "".join(blocks(page, "console")), re.MULTILINE)
    assert len(samples) >= 3
    for command, shown in samples:
        # The pages describe a machine with a current C library, whatever runs the tests.
        command += " --glibc 2.36" if " plan " in command else ""
        done = subprocess.run(
            command, shell=True, env=variables, cwd=tmp_path, capture_output=True, text=True
        )
        printed = [line.split() for line in done.stdout.splitlines()]
        assert [line for line in shown.splitlines() if line.split() not in printed] == [], done


def test_the_cause_reference_is_current():
    page = runpy.run_path(str(REPOSITORY / "scripts/cause_reference.py"))["page"]
    assert (REPOSITORY / "docs/causes.md").read_text() == page(BINARY), "run ./dev docs"
