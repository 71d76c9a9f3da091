"""Resolves and installs Python's packages with uv: from requirements, or from a uv.lock."""

import posixpath
import re
import tomllib
from collections.abc import Sequence

from mission.domain.environments import possible_paths
from mission.domain.paths import under, under_any
from mission.domain.records import Files
from workers.environments import listing
from workers.environments.installer import BASE_PYTHON, BuildFailed, Host, Installer, installer

# The lines of a requirements file that say where packages come from. They hold for the build too.
SOURCE_OPTION = re.compile(
    r"(-[if]|--(?:(?:extra-)?index-url|find-links|no-index|(?:no|only)-binary))(?:[\s=]+(\S+))?(?:\s+#.*)?"
)
NOT_RESOLVED = "Look at each package's name and version. A file that they name has to be among the `inputs`."
NOT_BUILT = "If a package has to be compiled, choose a version that has a wheel, or take it from `conda`."


def resolve(
    host: Host, text: str, file: str | None, given: Files, python: str | None = None, preferred: Sequence[str] = ()
) -> tuple[str, Files]:
    """Pin the requirements in `file`, or else in `text`. Return the pins, and the files that building them takes."""
    lines = list(listing.requirement_lines(host.scratch, text, posixpath.dirname(file or ""), given))
    named = [] if file and file.endswith(".toml") else [path for line in lines for path in possible_paths(*line)]
    # A package's build code gets to see no others.
    files = under_any(given, [*named, file or ""])
    with installer(host, files) as tool:
        # uv keeps the versions that it finds in its output file, where it can.
        output = tool.write("pins.txt", "\n".join(preferred))
        options = ["--generate-hashes", "--no-header", "--no-annotate", "--output-file", output]
        options += ["--python", BASE_PYTHON, *(["--python-version", python] if python else [])]
        source = f"./{file}" if file else tool.write("requirements.txt", text)
        pins = tool.uv("pip", "compile", source, *options, problem="it can't be resolved", remedy=NOT_RESOLVED)
    # The folder that an editable package points to is gone after the build.
    pins = re.sub(r"(?m)^-e ", "", pins)
    options = [_rooted(found, folder, given) for line, folder in lines if (found := SOURCE_OPTION.fullmatch(line))]
    pins = "\n".join([*options, pins])
    return pins, under_any(files, possible_paths(pins.replace(f"file://{tool.root}/work", ".")))


def _rooted(option: re.Match[str], folder: str, given: Files) -> str:
    place = posixpath.normpath(posixpath.join(folder, option[2] or ""))
    return f"{option[1]} {place if option[2] and under(given, place) else option[2] or ''}".strip()


def create(tool: Installer) -> None:
    remedy = "`mission doctor` looks at the sandbox."
    tool.uv("venv", "--no-project", "--python", BASE_PYTHON, tool.target, problem="it can't be made", remedy=remedy)


def install(tool: Installer, pins: str) -> None:
    options = ["--no-deps", "--compile-bytecode", "--python", f"{tool.target}/bin/python"]
    pinned = tool.write("pins.txt", pins)
    tool.uv("pip", "install", *options, "-r", pinned, problem="it can't be built", remedy=NOT_BUILT)


def files_of_project(host: Host, lock_file: str, given: Files) -> Files:
    """Select a uv.lock, its pyproject.toml, and the local packages that it names beside the project itself."""
    folder = posixpath.dirname(lock_file)
    try:
        packages = tomllib.loads(listing.text_of(host.scratch, lock_file, given[lock_file]))["package"]
        sources = [place for each in packages for place in each["source"].values() if place != "."]
    except (tomllib.TOMLDecodeError, KeyError, TypeError, AttributeError) as error:
        raise BuildFailed(f"`{lock_file}` can't be read ({error}); write it again with `uv lock`") from None
    paths = [posixpath.normpath(posixpath.join(folder, str(each))) for each in {*sources, "pyproject.toml", "uv.lock"}]
    return under_any(given, paths)


def install_project(tool: Installer, lock_file: str) -> None:
    tool.settings.variables["UV_PROJECT_ENVIRONMENT"] = tool.target
    options = ["--frozen", "--no-install-project", "--no-editable", "--compile-bytecode", "--python", BASE_PYTHON]
    remedy = "A local package has to be among the `inputs`. For another version of Python, use `conda`."
    project = f"./{posixpath.dirname(lock_file)}"
    tool.uv("sync", *options, "--project", project, problem="it can't be built", remedy=remedy)
