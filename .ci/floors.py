"""Prints a pin for the oldest version that pyproject.toml allows of each dependency, and of those of some extras."""

import argparse
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def pinned(requirement: Requirement) -> str:
    floors = [each.version for each in requirement.specifier if each.operator == ">="]
    if len(floors) != 1:
        sys.exit(f"pyproject.toml must give {requirement.name} one lower bound, with >=")
    requirement.specifier = SpecifierSet(f"=={floors[0]}")
    return str(requirement)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*")
    parser.add_argument("--except", dest="skipped", nargs="*", default=[], help="packages to leave unpinned")
    arguments = parser.parse_args()
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    lines = project["dependencies"]
    for extra in arguments.extras:
        lines += project["optional-dependencies"][extra]
    print(*sorted({pinned(each) for each in map(Requirement, lines) if each.name not in arguments.skipped}), sep="\n")


if __name__ == "__main__":
    main()
