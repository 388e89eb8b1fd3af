# Both papers' questions on real tissue: bags composed from PatchCamelyon's CAMELYON16 patches.
# Put your copy in data/pcam, or change the one `path` below.
# docs/reference/tiles.md has the layouts, and docs/results/real-tissue.md the results.

name: pcam

slides:
  cohorts:
    - &pool
      name: lesion1_n100
      source: pcam
      path: data/pcam
      compose: {train: 100, val: 100, test: 400, lesion: 1}
    - {<<: *pool, name: lesion2_n100, compose: {train: 100, val: 100, test: 400, lesion: 2}}
    - {<<: *pool, name: lesion3_n100, compose: {train: 100, val: 100, test: 400, lesion: 3}}
    - {<<: *pool, name: lesion1_n400, compose: {train: 400, val: 100, test: 400, lesion: 1}}
    - {<<: *pool, name: lesion2_n400, compose: {train: 400, val: 100, test: 400, lesion: 2}}
    - {<<: *pool, name: lesion3_n400, compose: {train: 400, val: 100, test: 400, lesion: 3}}
  models:
    - supervised # the ceiling: it is told the training patches' labels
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
