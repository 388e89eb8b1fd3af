# The published experiments in full, with a GPU job for each model, data set and grid cell.
# Whatever is left out takes the published value: see docs/reference/settings.md.

name: paper

fit:
  cells_per_job: 1

synthetic:
  # The nine models of Harvey et al., and the one that they show handcrafted only.
  models:
    - max_pred
    - mean_pred
    - abmil_pred
    - smap_pred
    - abmil_conv_pred
    - max_emb
    - mean_emb
    - abmil_emb
    - smap_emb
    - transmil

slides:
  cohorts:
    # Set `path` to your copy, or add `download: discard` to fetch each slide in turn.
    - {name: camelyon16, source: camelyon16, path: null}
    - {name: camelyon17, source: camelyon17, path: null}
  encoder: {name: resnet50.tv_in1k}
