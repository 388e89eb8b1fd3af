# One leaderboard: every generator of the gap benchmark, and every real set of the other presets.
# Set the paths; a cohort whose path is null is skipped. docs/results/benchmark.md has our run.

name: leaderboard

fit:
  cells_per_job: 32

gap:
  # Add yours as my_package.module:MyModel, here and in the lists below.
  models: [auto, scan, max_pred, abmil_conv_pred, smap_pred]
  n: [100, 400]
  seeds: [0, 1, 2]
  # The published 1,000 epochs of 32 cells, but for the two models that cost most.
  overrides:
    - models: [abmil_emb, smap_emb]
      steps: 1000
      grid: {lr: [0.1, 0.01], penalty: [0.01, 0.001]}
  generators:
    - {name: paper, delta: 2.0}
    - {name: weak, delta: 1.0}
    - {name: wide, delta: 0.5, n: [400], data: {r: 12, s_low: 20, s_high: 60}}
    - {name: three_features, delta: 1.0, data: {k: 3}}
    - {name: grid, delta: 1.5, n: [400], data: {layout: grid, r: 2, s_low: 6, s_high: 10}}
    - {name: dense, delta: 2.0, n: [400], data: {direction: dense}}
    - {name: correlated, delta: 1.2, n: [400], data: {correlation: 0.8}}
    - {name: heavy_tailed, delta: 1.5, n: [400], data: {dof: 3}}
    - name: scattered
      delta: 2.25
      data: {m: 64, lesion: scattered}
      models: &narrow
        [auto, scan, logistic, max_pred, max_emb, abmil_conv_pred, abmil_emb, smap_pred, smap_emb]
    - {name: kinds, delta: 2.25, data: {m: 64, kinds: 4}, models: *narrow}
    - {name: diffuse, delta: 1.2, data: {m: 64, lesion: diffuse, offset: 0.5}, models: *narrow}
    - {name: concepts, delta: 1.85, data: {m: 64, kinds: 2, rule: co_occurrence}, models: *narrow}

slides:
  cohorts:
    - &pool
      name: lesion1_n100
      source: pcam
      path: data/pcam
      paper_exhibits: false
      compose: {train: 100, val: 100, test: 400, lesion: 1}
    - {<<: *pool, name: lesion2_n100, compose: {train: 100, val: 100, test: 400, lesion: 2}}
    - {<<: *pool, name: lesion3_n100, compose: {train: 100, val: 100, test: 400, lesion: 3}}
    - {<<: *pool, name: lesion1_n400, compose: {train: 400, val: 100, test: 400, lesion: 1}}
    - {<<: *pool, name: lesion2_n400, compose: {train: 400, val: 100, test: 400, lesion: 2}}
    - {<<: *pool, name: lesion3_n400, compose: {train: 400, val: 100, test: 400, lesion: 3}}
    - {name: breast, source: patches, path: data/breast, protocol: published, region: 6, folds: 3}
    # These have no positions and no patch labels, so fewer models fit them.
    - name: subtype
      source: features
      path: data/tcga_kidney/pt_files
      labels: data/tcga_kidney/tcga_kidney_subset.csv
      protocol: published
      task: classes
      columns: {label: oncotree_code}
      models: [logistic, abmil_emb, clam, auto]
    - name: survival
      bags_of: subtype
      task: survival
      unit: patient
      columns: {time: survival_months, censored: censorship}
    - {name: age, bags_of: subtype, task: regression, unit: patient, columns: {label: age}}
    - name: musk1
      source: features
      path: data/musk/musk1.csv
      protocol: published
      models: [logistic, scan, max_emb, abmil_emb, dsmil, clam, bayes_mil_vis, auto]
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
    - auto
  split: {kind: kfold}
  folds: 5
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
  posteriors: {kinds: []}
  heatmaps: {slides: 6}
