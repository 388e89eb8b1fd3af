# The slide study on real slides that come as labelled tiles: invasive ductal carcinoma of the
# breast. Put the tiles in data/breast, or change the one `path` below.
# docs/reference/tiles.md has the layouts, and docs/results/real-tissue.md the results.

name: breast

slides:
  cohorts:
    - name: breast
      source: patches
      protocol: published
      paper_exhibits: true
      path: data/breast
      region: 6 # every slide has tumour, so a bag is a region of 6 × 6 tiles
  models:
    - supervised # the ceiling: it is told the training tiles' labels
    - logistic
    - scan
    - smap_pred
    - dsmil
    - clam
    - clam_t
    - transmil_nystrom
    - bayes_mil_vis
    - bayes_mil_sdpr
    - bayes_mil_apcrf
  split: {kind: kfold}
  folds: 3
  seeds: [0, 1, 2]
  # Less than the published budget, so that two cores can pay for it.
  epochs: 30
  min_epochs: 0
  patience: 5
  standardise: true
  grid: {lr: [2.0e-4], attention_kl: [1.0e-12, 1.0e-3], temperature: [0.5, 2]}
  overrides:
    - models: [clam, clam_t, bayes_mil_vis, bayes_mil_sdpr, bayes_mil_apcrf]
      options: {embedding: 128, hidden: 64}
    - models: [transmil_nystrom]
      options: {embedding: 64, landmarks: 16}
  heatmaps: {slides: 12}
