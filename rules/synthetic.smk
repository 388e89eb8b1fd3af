# The synthetic study: its plan, and a file of rules per stage.

from bagbench.evaluation.synthetic_results import PUBLISHED_FILES
from bagbench.models.registry import module_of
from bagbench.names import number
from bagbench.planning import synthetic_exhibits
from bagbench.planning.synthetic import SyntheticPlan

SYNTHETIC = f"{OUT}/synthetic"
study = settings.synthetic
plan = SyntheticPlan(study, settings.fit.cells_per_job)
drawings = synthetic_exhibits.drawings(plan)
catalogue.chapters.append(synthetic_exhibits.chapter(plan))


def dataset_of(wildcards):
    return planned(plan.datasets, wildcards.dataset, "data set")


def delta_of(wildcards):
    return planned(plan.deltas, wildcards.delta, "delta")


def training_of(wildcards):
    return planned(plan.training, wildcards.model, "model")


def fits_of(file):
    def paths(wildcards):
        folder = f"{SYNTHETIC}/fits/{wildcards.model}/{wildcards.dataset}"
        return [f"{folder}/{pack}/{file}" for pack in training_of(wildcards).packs]

    return paths


def drawing_of(wildcards):
    return planned(drawings, wildcards.figure, "figure")


include: "synthetic_bags.smk"
include: "synthetic_fit.smk"
include: "synthetic_scores.smk"
include: "synthetic_exhibits.smk"
