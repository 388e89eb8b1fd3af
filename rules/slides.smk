# The slide study: its plan, and a file of rules per stage.

from functools import cache

from bagbench.models.registry import module_of
from bagbench.names import cell_name, encode
from bagbench.planning import slide_exhibits
from bagbench.planning.slide_folds import plan_folds


include: "features.smk"


slide_study = settings.slides
# Like the device, this changes no result, so scripts read it from here and it reruns nothing.
config["cache_bytes"] = slide_study.cache_gb * 1e9

COHORT = f"{SLIDES}/{{cohort}}"
RUN = "{model}/fold{fold}_seed{seed}"
TRAININGS = {
    encode(name): slide_study.training(name)
    for name in [*slide_study.models, *slide_study.variants]
}
# Only a cohort that may lack labels is looked into this early.
STUDIED = [
    name
    for name, cohort in COHORTS.items()
    if cohort.labels or cohort.source not in ("slides", "features") or inventory(name).labelled
]

for name in STUDIED:
    catalogue.chapters.append(slide_exhibits.cohort_chapter(slide_study, COHORTS[name]))
if STUDIED and slide_exhibits.priors(slide_study):
    catalogue.chapters.append(slide_exhibits.priors_chapter())


wildcard_constraints:
    model="[^/]+",
    fold=r"\d+",
    seed=r"\d+",


def or_refuse(function, *arguments):
    try:
        return function(*arguments)
    except InputError as error:
        refuse(error)


@cache
def folds_of(name):
    found = inventory(name)
    return or_refuse(plan_folds, slide_study, COHORTS[name], found)


def slide_training(wildcards):
    return planned(TRAININGS, wildcards.model, "slide model")


def model_code(script):
    return lambda wildcards: code(script, module_of(slide_training(wildcards).spec.name))


def slide_runs(cohort, models, seeds=slide_study.seeds):
    """Every model, fold and seed, as wildcards. The variants of Fig. 3 have fewer folds."""
    folds = range(len(folds_of(cohort).recipes))
    return [
        {"model": model, "fold": fold, "seed": seed}
        for model in models
        for fold in (
            folds[: slide_study.posteriors.folds] if model in slide_study.variants else folds
        )
        for seed in seeds
    ]


def run_files(pattern, cohort, models, **only):
    return [
        pattern.format(cohort=cohort, **run | {"model": encode(run["model"])})
        for run in slide_runs(cohort, models, **only)
    ]


include: "slides_fit.smk"
include: "slides_scores.smk"
include: "slides_maps.smk"
include: "slides_exhibits.smk"
include: "slides_predict.smk"
