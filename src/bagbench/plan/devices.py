"""Which jobs ask for a GPU."""

import re
from collections.abc import Iterable

from bagbench.config.registry import MODELS, model_of
from bagbench.config.root import Fit
from bagbench.io.names import encode
from bagbench.plan.wildcards import one_of


class Devices:
    """Our models that fit themselves search on the CPU. A user's may not, so it gets a GPU."""

    def __init__(self, fit: Fit, listed: Iterable[str] = ()) -> None:
        """Among the `listed` models, a variant goes where its model does."""
        self.gpus = int(fit.device != "cpu")  # for a job that encodes, or runs any other model
        names = [name for name, model in MODELS.items() if model.fits_itself] + fit.cpu_models
        names += [name for name in listed if model_of(name) in names and name not in names]
        forms = one_of(name for name in names if name in MODELS)  # as in `bayes_mil_vis.concrete`
        self.cpu_models = rf"(?:{one_of(map(encode, names))}|(?:{forms})\.[a-z_]+)"

    def has_gpu(self, model: str) -> bool:
        """For a model as paths spell it."""
        return bool(self.gpus) and not re.fullmatch(self.cpu_models, model)
