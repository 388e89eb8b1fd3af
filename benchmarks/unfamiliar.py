"""The share of bags that a cohort's folds call unfamiliar: of its test bags, and of another cohort.

python -m benchmarks.unfamiliar results/clinical/slides/kidney results/clinical/slides/bladder

If the first has `bags_of`, name that cohort's folder third.
"""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from bagbench.cohorts.seen import describe_bags, training_details
from bagbench.scoring.new_slides import unfamiliar_bags
from bagbench.training.fold_bags import SlideBags


def report(name, members, bags):
    flags = unfamiliar_bags(members, bags, None)["unfamiliar"]
    print(f"{name}: {flags.sum()} of {len(flags)}, {flags.mean():.1%}")


def main(own, other, owner=None):
    bags = (owner or own) / "bags"
    folds = [SlideBags.of_fold(f, bags) for f in sorted(own.glob("folds/fold?.parquet"))]
    described = describe_bags({s: folds[0].path(s) for f in folds for s in f.slides["slide_id"]})
    members = []
    for index, fold in enumerate(folds):
        details = training_details(described, fold.slides.query("part != 'test'"), fold.unit)
        members.append(SimpleNamespace(details=details))
        report(f"{own.name}, test bags of fold {index}", members[-1:], fold.part("test"))
    others = SlideBags.of_fold(other / "folds/fold0.parquet", other / "bags")
    report(f"{other.name}, by {folds[0].unit}", members, replace(others, unit=folds[0].unit))
    report(f"{other.name}, by slide", members, replace(others, unit="slide"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
