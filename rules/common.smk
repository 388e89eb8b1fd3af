# What all rules share. The plan answers their questions about the config, through these functions:
#
#   settings_file(f)    The job's settings as an input file, which is rewritten when they change.
#   each(pattern, f)    An input for each row that f gives. A row fills in what the job's own
#                       wildcards do not, as {"fold": 0, "seed": 1} does. An f named `if_…` gives
#                       one row or none, so its input is optional.
#   needed_once(f, x)   Inputs x that the finished job with f's settings leaves out, if they have
#                       since been deleted or replaced. Its settings stand for them.
#   estimated(f)        The memory and run time to ask a cluster for.
#   ask(f)              Whatever f answers for the job's wildcards.
#   target(name)        The files behind one of the Snakefile's named targets.

from bagbench.plan.resources import reading, scoring
from bagbench.plan.wildcards import one_of
from bagbench.workflow.directives import Directives

directives = Directives(config, workflow)
settings_file, each, estimated = directives.settings_file, directives.each, directives.estimated
ask, target, needed_once = directives.ask, directives.target, directives.needed_once

plan = directives.plan
synthetic, exhibits, checks = plan.synthetic, plan.report, plan.checks
cohorts, features, tiles = plan.cohorts, plan.features, plan.tiles
slides, predict, clinical = plan.slides, plan.predict, plan.clinical

ENV = "../envs/bagbench.yaml"
THREADS = plan.settings.fit.threads

# A slide's files. Their `owner` is the cohort itself, or the one that it names in `bags_of`.
#
#   Source                  Bags and thumbnails           Patch labels and outlines
#   slides, CAMELYON, demo  encode_slide                  label_patches
#   features                import_bag or import_table    label_patches
#   patches, pcam           assemble_bags, compose_bags   the same job
#   volumes                 cut_scans                     label_slices
#
# Features and volumes have no thumbnails. For the last two rows, `each` gives the folder in place
# of its files.
BAG = "<results>/slides/{owner}/bags/{slide}.parquet"
THUMBNAIL = "<results>/slides/{owner}/thumbnails/{slide}.jpg"
PATCH_LABELS = "<results>/slides/{owner}/patch_labels/{slide}.parquet"
OUTLINES = "<results>/slides/{owner}/outlines/{slide}.geojson"
GENERATED = "<results>/slides/{cohort}/generated/{file}"

# `folder` is empty for the output of fetch_weights, or slides/<cohort>/ for fetch_cohort_weights.
ENCODER = "<results>/{folder}encoder.safetensors"


pathvars:
    results=plan.root,
    logs="<results>/logs",


wildcard_constraints:
    **dict.fromkeys(["seed", "r"], r"\d+"),
    **dict.fromkeys(["cohort", "source", "slide", "shard", "array"], "[^/]+"),
    **dict.fromkeys(["model", "dataset", "delta", "cell", "cells"], "[^/]+"),
    study="synthetic|gap/[^/]+|blocks/[^/]+",
    scored="[^/]+(?:/predicted/[^/]+/scored)?",
    fold=r"\d+(?:_size\d+)?",  # a fold, or a subset of its training patients
