import os
import re
import shutil

from PIL import Image

from bagbench.cohorts.listing import read_slides
from bagbench.wsi.demo.write import write_asap, write_pyramid
from bagbench.wsi.thumbnail import read_thumbnail

ODD = "={a}, <b> é $(touch ran)"


def planned(output):
    """Job counts by rule, from a dry run."""
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", output, re.MULTILINE)}


def test_from_slides_to_bags_and_what_reruns(snakemake, tmp_path, picture, tiny_weights, bucket):
    (tmp_path / "s").mkdir()
    write_pyramid(tmp_path / f"s/{ODD}.tif", picture(), 2.0)
    (tmp_path / "s/001.tif").write_bytes(b"II*\0")
    lesion = [(130, 130), (140, 130), (140, 140)]
    write_asap(tmp_path / f"o/{ODD}.xml", [("_0", lesion)])
    (tmp_path / "labels.csv").write_text(f'slide_id,label\n"{ODD}",tumor\n001,normal\n', "utf-8")
    (tmp_path / "table.csv").write_text("1,a,0.5,1\n0,b,2,3\n")
    files = {
        "images/tumor_001.tif": (tmp_path / f"s/{ODD}.tif").read_bytes(),
        "annotations/tumor_001.xml": (tmp_path / f"o/{ODD}.xml").read_bytes(),
        "evaluation/reference.csv": b"image,type\ntumor_001.tif,tumor\n",
    }
    bucket.publish("CAMELYON16", files)
    cohorts = [
        {
            "name": "own",
            "source": "slides",
            "path": "s",
            "labels": "labels.csv",
            "annotations": "o",
        },
        {"name": "far", "source": "camelyon16", "download": "discard", "bucket": bucket.url},
        {"name": "table", "source": "features", "path": "table.csv"},
        {"name": "unset", "source": "camelyon17"},
    ]
    encoder = {"name": "test_resnet", "weights": str(tiny_weights)}
    config = {"slides": {"cohorts": cohorts, "encoder": encoder, "tiling": {"size": 32, "mpp": 2}}}

    def run(*arguments):
        offline = {"HF_HUB_OFFLINE": "1"}
        return snakemake(tmp_path, "features", *arguments, config=config, env=offline).stdout

    assert "cohort 'unset': skipped" in run()
    results = tmp_path / "results/run/slides"
    own, far, table = (read_slides(results / c / "slides.csv") for c in ("own", "far", "table"))
    columns = ["slide_id", "label", "status", "patches", "localisation"]
    assert own[columns].to_numpy().tolist() == [
        ["001", 0, "bad", 0, "unknown"],
        [ODD, 1, "ok", 64, "outlined"],
    ]
    assert far[columns].to_numpy().tolist() == [["tumor_001", 1, "ok", 64, "outlined"]]
    assert table["patches"].tolist() == [1, 1]
    assert "001.tif cannot be opened" in (results.parent / "tables/slide_problems.md").read_text()
    assert "\n\"'={a}" in (results / "own/slides.csv").read_text("utf-8")
    assert not list(tmp_path.rglob("ran"))
    assert not list(tmp_path.rglob("tumor_001.tif"))
    assert read_thumbnail(results / "far/thumbnails/tumor_001.jpg").image.size == (512, 512)
    assert Image.open(results / "far/checks/tumor_001.jpg").width == 1200

    (tmp_path / "labels.csv").write_text(f'slide_id,label\n"{ODD}",normal\n001,tumor\n', "utf-8")
    write_asap(tmp_path / f"o/{ODD}.xml", [("_0", lesion), ("_2", lesion)])
    jobs = planned(run("--dry-run"))
    assert (jobs.get("encode_slide"), jobs["label_patches"], jobs["list_slides"]) == (None, 1, 1)

    shutil.copy(tmp_path / f"s/{ODD}.tif", tmp_path / "s/new.tif")
    output = run("--dry-run")
    assert planned(output)["encode_slide"] == 1
    assert "output: results/run/slides/own/bags/new.parquet" in output

    (tmp_path / "s/001.tif").write_bytes(files["images/tumor_001.tif"])
    os.utime(tmp_path / "s/001.tif", (0, 0))  # a good copy, with an old date
    assert planned(run("--dry-run"))["encode_slide"] == 2

    cohorts[1]["download"] = "keep"
    kept = "downloads/CAMELYON16/images/tumor_001.tif"
    snakemake(tmp_path, kept, config=config)
    assert (tmp_path / kept).read_bytes() == files["images/tumor_001.tif"]
