"""Draws the README's picture from Snakemake's rule graph of the demo. `make dag` runs it.

It reads the output of `snakemake --rulegraph dot`, keeps the rules below, and prints a graph for
Graphviz. An arrow joins two of them if one depends on the other, also through rules left out.
"""

import re
import sys

GROUPS = {  # title: fill colour, rules
    "Synthetic study": (
        "#dcebf7",
        "generate_bags generate_test_bags fit_synthetic select_synthetic predict_bayes "
        "score_synthetic bootstrap_synthetic",
    ),
    "Slide study": (
        "#fbe5d6",
        "generate_slides_demo fetch_weights encode_slide split_cohort label_patches fit_slides "
        "select_slides score_slides draw_heatmaps",
    ),
    "": ("#e2f0d9", "draw_figure write_table write_index"),
}

graph = sys.stdin.read()
names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
edges = {(names[start], names[end]) for start, end in re.findall(r"(\d+) -> (\d+)", graph)}
kept = [rule for _, rules in GROUPS.values() for rule in rules.split()]
if missing := set(kept) - set(names.values()):
    sys.exit(f"The rule graph lacks {sorted(missing)}. Edit GROUPS in {__file__}.")


def following(rule: str) -> set[str]:
    """The nearest kept rules that depend on this one."""
    ends = {end for start, end in edges if start == rule}
    return {found for end in ends for found in ({end} if end in kept else following(end))}


print('digraph { graph [fontname=Helvetica, fontsize=13, bgcolor=white, pad=0.1, labeljust="l"]')
print("graph [ranksep=0.2, nodesep=0.3, newrank=true]")
print('node [fontname=Helvetica, fontsize=12, shape=box, style="rounded,filled", height=0.28]')
print('edge [color="#666666", arrowsize=0.6]')
for number, (title, (colour, rules)) in enumerate(GROUPS.items()):
    print(f"subgraph {'cluster' if title else 'shared'}{number} {{")
    print(f'label="{title}"; color="#bbbbbb"; style=rounded')
    for rule in rules.split():
        print(f'{rule} [fillcolor="{colour}", color="#888888"]')
    print("}")
for rule in kept:
    for end in sorted(following(rule)):
        print(f"{rule} -> {end}")
print("}")
