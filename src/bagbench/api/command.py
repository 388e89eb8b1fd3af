"""The `bagbench` command: Snakemake on this workflow, in whatever folder it is called."""

import os
import sys
from pathlib import Path


def snakefile() -> str:
    """The path of the workflow's Snakefile, for `-s` or a `module` statement."""
    package = Path(__file__).parents[1]
    shipped = package / "workflow" / "Snakefile"
    return str(shipped if shipped.exists() else package.parents[1] / "Snakefile")


def main() -> None:
    """Pass every argument on. `--configfile presets/NAME.yaml` also finds a shipped preset."""
    home = Path(snakefile()).parent
    arguments = [
        str(home / argument)
        if argument.startswith(("presets/", "profiles/"))
        and not Path(argument).exists()
        and (home / argument).exists()
        else argument
        for argument in sys.argv[1:]
    ]
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", "-s", snakefile(), *arguments])
