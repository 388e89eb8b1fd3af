"""The baseline that sees where slices lie."""

import numpy as np
import pytest

from bagbench.bags.store import Bags, write_bags
from bagbench.bags.stream import StreamedBags
from bagbench.models.position import Position
from bagbench.report.words import in_scan_words
from bagbench.tasks import TWO_CLASSES


def runs(folder, spans, labels):
    """Each span is a bag's first slice, its number of slices, and its scan's."""
    paths = [folder / f"{index}.parquet" for index in range(len(spans))]
    for path, (first, size, count), label in zip(paths, spans, labels, strict=True):
        places = np.stack([first + np.arange(size), np.zeros(size, int)], axis=1)
        features, settings = np.full((size, 2), label, np.float32), {"scan_slices": count}
        write_bags(path, Bags(["s"], np.array([size]), features, places, 1.0, settings=settings))
    bags = StreamedBags(paths, np.array(labels, np.int8))
    (model := Position(2, TWO_CLASSES)).fit(bags, bags)
    return model(bags.batch(range(len(spans))))


def test_a_runs_place_counts_as_a_share_of_its_scan(tmp_path):
    spans = [(first, 4, count) for count in (12, 20, 36) for first in range(0, count, 4)]
    labels = [2 * first + 4 == count for first, _, count in spans]  # the middle one
    logits = runs(tmp_path, spans, labels).logits.numpy()
    assert logits[labels].min() > logits[np.invert(labels)].max()


def test_whole_scans_get_one_answer_and_their_middle_slices_score_highest(tmp_path):
    output = runs(tmp_path, [(0, count, count) for count in (5, 7, 9, 11)], [0, 0, 1, 1])
    assert np.ptp(output.logits.numpy()) == pytest.approx(0, abs=1e-6)
    assert output.scores[:5].argmax() == 2


def test_scans_are_called_so_but_names_and_paths_stay():
    text = "Slides of 'patch' have patches by `slide`, in slides/a/x.csv, a slide's slide_id."
    said = "Scans of 'patch' have slices by `slide`, in slides/a/x.csv, a scan's slide_id."
    assert in_scan_words(text) == said
