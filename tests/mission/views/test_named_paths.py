"""Which files a command is taken to name."""

import pytest

from mission.views.named_paths import NamedPaths, with_variables

PATHS = ["go.sh", "tools/go.sh", "my tools/go.sh", "Makefile", "o"]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("./go.sh>log", ["go.sh"]),
        ('sh "$PWD/tools/go.sh"', ["tools/go.sh"]),
        ("(cd tools/ && sh go.sh)", ["go.sh", "tools/go.sh"]),
        ("sh 'my tools/go.sh'", ["tools/go.sh", "my tools/go.sh"]),
        ("make deploy", ["Makefile"]),
    ],
)
def test_a_path_is_named_by_a_word_or_by_a_folder_and_a_word(command, named):
    assert [path for path in PATHS if path in NamedPaths([command])] == named


def test_a_path_is_named_through_a_variable():
    named = NamedPaths(with_variables('sh "tools/${MISSION_ITEM}.sh" $1', {"MISSION_ITEM": "go", "BASH_ENV": "./o"}))
    assert [path for path in PATHS if path in named] == ["tools/go.sh", "o"]
