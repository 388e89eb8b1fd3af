"""The `bagbench` command: `apply`, or else Snakemake on this workflow, in any folder."""

import argparse
import logging
import os
import sys
from pathlib import Path

from bagbench.io.errors import InputError, abridged

# Messages that the workflow shares name settings of a config, where `apply` has options.
_OPTIONS = {
    "set the new cohort's `allow_unlike_features: true`": "add --allow-unlike",
    "set `encoder.weights` to a local file": "give their file",
    "among the config's `models`": "with --trust",
    "`columns.features` names no column:": "the model needs a feature that this lacks:",
    "Name their column as `columns.case_id`": "Give each slide's `case_id` in --table",
    "`columns.case_id` names no column:": "the model takes patients from a column that this lacks:",
    "`columns.slide_id`": "--id-column",
    "Check `path`": "Check the path",
    "fit.device": "--device",
}


def snakefile() -> str:
    """The path of the workflow's Snakefile, for `-s` or a `module` statement."""
    package = Path(__file__).parents[1]
    shipped = package / "workflow" / "Snakefile"
    return str(shipped if shipped.exists() else package.parents[1] / "Snakefile")


def main() -> None:
    """Pass every argument on. `--configfile presets/NAME.yaml` also finds a shipped preset."""
    if sys.argv[1:2] == ["apply"]:
        sys.exit(run_apply(sys.argv[2:]))
    if {"-h", "--help"} & set(sys.argv):
        print("For a model.zip, see `bagbench apply --help`. The rest is Snakemake's:", flush=True)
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


def run_apply(arguments: list[str]) -> str | None:
    """Predict slides with a study's model.zip. A second run encodes only what is new."""
    parser = argparse.ArgumentParser("bagbench apply", description=run_apply.__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL.zip", help="a study's results/<name>/slides/<cohort>/model.zip")
    add("path", metavar="PATH", help="a slide, a folder of slides or features, or their table")
    add("--out", metavar="FOLDER", required=True, help="gets predictions.csv and heatmaps/")
    add("--mpp", type=float, help="µm per pixel of the slides that state none")
    add("--table", metavar="FILE", help="a table of slide_id, with each one's case_id or mpp")
    add("--id-column", metavar="NAME", help="the bags' column in a table of instances")
    add("--encoder", metavar="FILE", help="the encoder's weights, if they cannot be downloaded")
    add("--trust", metavar="MODULE:NAME", action="append", default=[], help="code that may run")
    unlike = "go on with coarse scans, grossly unlike features, or an encoder's edited code"
    add("--allow-unlike", action="store_true", help=unlike)
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: auto")
    if (asked := parser.parse_args(arguments)).mpp is not None and not 0.02 <= asked.mpp <= 20:
        parser.error("--mpp is in µm per pixel. Give a number from 0.02 to 20, such as 0.25.")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bagbench").setLevel(logging.INFO)
    from bagbench.api.apply import apply  # only now, so that --help is quick

    try:
        apply(asked)
    except (InputError, OSError) as error:
        message = f"Error: {abridged(str(error))}"
        for setting, option in _OPTIONS.items():
            message = message.replace(setting, option)
        return message
    return None
