"""The `paper` preset's hours on a device, extrapolated from the times of steps."""

from collections import Counter
from pathlib import Path

import yaml

from bagbench.config.registry import entry
from bagbench.config.slides import Slides
from bagbench.config.synthetic import Synthetic
from bagbench.studies.shifted_mean.design import SyntheticPlan

_PRESET, _PACKED = (
    yaml.safe_load((Path(__file__).parents[2] / f"presets/{name}.yaml").read_text())
    for name in ("paper", "packed")
)
SYNTHETIC, SLIDES = Synthetic(**_PRESET["synthetic"]), Slides(**_PRESET["slides"])
SLIDE_COUNT = 399 + 500  # of CAMELYON16 and CAMELYON17


def synthetic_steps(name):
    """Those that one cell of the model takes, over all data sets."""
    plan = SyntheticPlan(SYNTHETIC, 1)
    runs = (run for study in (plan, *plan.longer_blocks.values()) for run in study.runs)
    return sum(run["steps"] for run in runs if run["model"] == name)


def slide_fits():
    """The fits of a cohort that take gradient steps, by model."""
    fits = Counter()
    for name, cells in SLIDES.fits().items():
        if not entry(name).fits_itself:
            fits[SLIDES.training(name).spec.name] += SLIDES.folds * len(cells)
    for variant in SLIDES.posterior_fits:
        fits[SLIDES.training(variant).spec.name] += SLIDES.posteriors.folds
    return {name: count * len(SLIDES.seeds) for name, count in fits.items()}


def rows(synthetic, slides, patch, patches):
    """What each part costs, from seconds per synthetic step, per slide and per encoded patch.

    A part with a model that was not timed is left out, since its sum would be too small.
    """
    if synthetic.keys() >= set(SYNTHETIC.models):
        steps = {name: synthetic_steps(name) for name in SYNTHETIC.models}
        alone = sum(count * synthetic[name]["one"] for name, count in steps.items())
        yield "Synthetic fits, a job for each cell", len(SYNTHETIC.grid.cells()) * alone / 3600
        on_gpus = steps.keys() - set(_PACKED["fit"]["cpu_models"])
        packed = sum(steps[name] * synthetic[name]["grid"] for name in on_gpus)
        yield "Synthetic fits on GPUs, with `packed`", packed / 3600
    if slides.keys() >= (fits := slide_fits()).keys():
        val, test = SLIDES.split.val, SLIDES.split.test
        epoch = SLIDE_COUNT * sum(
            count * ((1 - val - test) * slides[name]["held"] + val * slides[name]["predict"])
            for name, count in fits.items()
        )
        for epochs, title in (
            (SLIDES.optimiser.min_epochs + 1, "the fewest"),
            (SLIDES.optimiser.epochs, "the most"),
        ):
            yield (
                f"Slide fits with their bags on the card, at {title} epochs ({epochs})",
                epochs * epoch / 3600,
            )
    if patch:
        yield "Encoding, if reading keeps up", SLIDE_COUNT * patches * patch / 3600
