"""bagbench: how far is a multiple instance learning method from the best possible?

The names are imported on first use, because most of them need torch and planning must not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bagbench.api.cohort import read_cohort
    from bagbench.api.command import snakefile
    from bagbench.api.fitting import fit, fit_slides
    from bagbench.api.model import Model, load_model, predict
    from bagbench.bags.batch import Batch
    from bagbench.bags.store import Bags, read_bags, write_bags
    from bagbench.config.process import Process
    from bagbench.config.synthetic import ShiftedMean
    from bagbench.io.errors import InputError
    from bagbench.metrics import auroc
    from bagbench.models.interface import Output, SelfFitting
    from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior
    from bagbench.synthetic.generator import generate

_HOMES = {
    "api.cohort": ("read_cohort",),
    "api.command": ("snakefile",),
    "api.fitting": ("fit", "fit_slides"),
    "api.model": ("Model", "load_model", "predict"),
    "bags.batch": ("Batch",),
    "bags.store": ("Bags", "read_bags", "write_bags"),
    "config.process": ("Process",),
    "config.synthetic": ("ShiftedMean",),
    "io.errors": ("InputError",),
    "metrics": ("auroc",),
    "models.interface": ("Output", "SelfFitting"),
    "synthetic.bayes": ("bayes_log_odds", "instance_posterior"),
    "synthetic.generator": ("generate",),
}

__all__ = [
    "Bags", "Batch", "InputError", "Model", "Output", "Process", "SelfFitting", "ShiftedMean",
    "auroc", "bayes_log_odds", "fit", "fit_slides", "generate", "instance_posterior",
    "load_model", "predict", "read_bags", "read_cohort", "snakefile", "write_bags",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bagbench.{module}"), name)
    raise AttributeError(f"module 'bagbench' has no attribute '{name}'")
