# The checked settings, and what the rules of every stage share.

import sys
from pathlib import Path

from bagbench.config.root import check_config
from bagbench.errors import InputError, suggest
from bagbench.planning.catalogue import FIGURE_SUFFIXES, TABLE_SUFFIXES, Catalogue
from bagbench.planning.code import code_digest, data_digest


def refuse(problem):
    """Stop planning with a message alone, where an exception would bring a traceback."""
    sys.exit(f"Error: {problem}")


try:
    settings = check_config(config, list(dict.fromkeys(workflow.configfiles)))
except InputError as error:
    refuse(error)

# Scripts read the device from here and not from their params: a new device must rerun nothing.
config["fit"] = settings.fit.model_dump()

HOME = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).parent
ENV = str(HOME / "envs" / "bagbench.yaml")
OUT = f"results/{settings.name}"
LOGS = f"{OUT}/logs"
GPUS = 0 if settings.fit.device == "cpu" else 1

catalogue = Catalogue(OUT)
# Why a named target has nothing to make, in case it has not. The studies refine these.
why_empty = {
    "synthetic": "the config has no `synthetic` section. Add one",
    "slides": "the config has no `slides` section. Add one that lists a cohort",
    "features": "the config has no `slides` section. Add one that lists a cohort",
}


def code(script, *modules):
    """A param that changes when the code behind `scripts/<script>.py` does."""
    return code_digest(HOME / "scripts" / f"{script}.py", *modules)


def planned(choices, name, kind):
    """Look a wildcard up in the plan; it is missing only from a path that the user typed."""
    if name not in choices:
        refuse(f"this config has no {kind} '{name}'. {suggest(name, choices)}")
    return choices[name]


def study_target(name):
    def inputs(wildcards):
        return catalogue.target(name) or refuse(f"nothing to do for `{name}`: {why_empty[name]}.")

    return inputs


def announce_page():
    if (page := Path(OUT, "index.html")).exists():
        print(f"\nThe results are in {page.resolve()}", file=sys.stderr)
