"""The check that keeps messages translatable, and the generator of cause ids."""

import subprocess
import sys

import pytest

from support.environments import write
from support.program import REPOSITORY


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ('return tr("{name} is not installed.", name);', None),
        (
            'return tr_plural("One is in {place}.", "{count} are in {place}.", n, place) + "\\n";',
            None,
        ),
        ('if (contains(line, "out of memory") || line == "no such file") {}', None),
        ('run({"nvidia-smi", "--query-gpu=name", fmt::format("{}/lib", root)});', None),
        ('// untranslated: shell\nconst Strings lines{"module purge", "module load cuda"};', None),
        ('// untranslated: shell\nrun("module purge");\nshow("It is done.");', "3: English outside tr()"),
        ('return fmt::format("{} is not installed.", name);', "English outside tr()"),
        ('rows.push_back({"Driver", version});', "English outside tr()"),
        ('return tr("It needs {name}", name) + suffix;', "joined with +"),
        ('return fail("cannot read {what}", tr("the log"));', "inside another"),
        ('return tr_plural("{a} has {b}.", "{b} are in {a}.", n, a, b);', "same placeholders"),
        ('return tr("and more ");', "white space"),
    ],
)
def test_what_cannot_be_translated_is_found(tmp_path, source, complaint):
    command = [sys.executable, REPOSITORY / "scripts/check_messages.py", write(tmp_path / "a.cpp", source)]
    outcome = subprocess.run(command, capture_output=True, text=True)
    assert outcome.returncode == (1 if complaint else 0), outcome.stdout + outcome.stderr
    assert (complaint or "") in outcome.stdout


@pytest.mark.parametrize(
    ("fix", "refused"),
    [
        ('{ text = "Use {folder}.", when = "in_log", command = "echo ${HOME}" }', None),
        ('{ text = "Use it.", when = "in_lgo" }', "in_lgo"),
        ("{ text = 'Use it.', unless='in_lgo' }", "in_lgo"),
        ('{ text = "Use {fodler}." }', "fodler"),
    ],
)
def test_a_misspelt_fix_key_stops_the_build(tmp_path, fix, refused):
    write(tmp_path / "fix_keys.txt", "# A comment; with a semicolon\nfolder\nin_log\n")
    write(tmp_path / "causes/some.toml", f"schema = 1\n[cause.some-fault]\nfix = [{fix}]\n")
    options = [f"-DDATA={tmp_path}", f"-DOUTPUT={tmp_path}/ids.h", "-P", REPOSITORY / "cmake/cause_ids.cmake"]
    outcome = subprocess.run(["cmake", *options], capture_output=True, text=True)
    if refused:
        assert outcome.returncode != 0
        assert refused in outcome.stderr
    else:
        assert 'some_fault{"some-fault"}' in (tmp_path / "ids.h").read_text()
