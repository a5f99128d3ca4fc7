"""Prints what ./pyproject.toml depends on: python requirements.py EXTRA,EXTRA..."""

import sys
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    print(*project["dependencies"], sep="\n")
    for extra in sys.argv[1].replace(",", " ").split():
        print(*project["optional-dependencies"][extra], sep="\n")
