# One leaderboard: every generator of the gap benchmark, and real sets from seven sources.
# Set the paths; a cohort whose path is null is skipped. It needs the `torchmil` extra.
# docs/reference/rivals.md has the rivals and their budgets, and docs/results/benchmark.md our run.

name: leaderboard

fit:
  cells_per_job: 32

leaderboard:
  sources: {kidney: [subtype]} # and the cohorts that share its bags
  # Of a cohort that reads any other path, `pcam` aside, the archive keeps only the scores.
  public:
    - data/breast
    - data/lgg/volumes
    - data/rsna/CT_feature_final_8_0.csv
    - data/musk/musk1.csv
    - data/tcga_kidney/pt_files
    - data/tcga_kidney/tcga_kidney_subset.csv
    - data/tcga_bladder/pt_files
    - data/tcga_bladder/splits

gap:
  models: [auto, scan, max_pred, abmil_conv_pred, smap_pred] # with the published budget and grid
  n: [100, 400]
  seeds: [0, 1, 2]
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
      models: &narrow [auto, scan, logistic, max_pred, max_emb, abmil_conv_pred, smap_pred]
    - {name: kinds, delta: 2.25, data: {m: 64, kinds: 4}, models: *narrow}
    - {name: diffuse, delta: 1.2, data: {m: 64, lesion: diffuse, offset: 0.5}, models: *narrow}
    - {name: concepts, delta: 1.85, data: {m: 64, kinds: 2, rule: co_occurrence}, models: *narrow}
    - name: slide
      delta: 2.85
      n: [100]
      data: {layout: slide, scale: 0.2, min_patches: 3000}
      n_test: 400
      overrides: # its bags are large; these are 3,600 steps, where the published budget has 1,000
        - {models: [max_pred, abmil_conv_pred, smap_pred], batch_size: 8, epochs: 300}

slides:
  models:
    - supervised # the ceiling: it is told the training instances' labels
    - auto
    - logistic
    - clam
    - subbag
    - &dtfd {name: DTFD, model: "torchmil.models:DTFDMIL"}
    - &sm {name: Sm-transformer, model: "torchmil.models:SmTransformerABMIL"}
    - scan
    - max_pred
    - smap_pred
  cohorts:
    - &pool
      name: lesion1_n100
      source: pcam
      path: data/pcam
      protocol: recommended
      paper_exhibits: false
      compose: {train: 100, val: 100, test: 400, lesion: 1}
    - {<<: *pool, name: lesion2_n100, compose: {train: 100, val: 100, test: 400, lesion: 2}}
    - {<<: *pool, name: lesion3_n100, compose: {train: 100, val: 100, test: 400, lesion: 3}}
    - {<<: *pool, name: lesion1_n400, compose: {train: 400, val: 100, test: 400, lesion: 1}}
    - {<<: *pool, name: lesion2_n400, compose: {train: 400, val: 100, test: 400, lesion: 2}}
    - {<<: *pool, name: lesion3_n400, compose: {train: 400, val: 100, test: 400, lesion: 3}}
    - name: breast
      source: patches
      path: data/breast
      region: 6
      folds: 3 # of six patients
      models: # Bayes-MIL is strong here
        [supervised, auto, logistic, clam, subbag, *dtfd, *sm, scan, max_pred, smap_pred,
         bayes_mil_sdpr]
    - {name: brain, source: volumes, path: data/lgg/volumes, annotations: data/lgg/masks, region: 8}

    # These have no positions, which Sm-transformer and smAP need.
    - name: head
      source: features
      path: data/rsna/CT_feature_final_8_0.csv
      models: [supervised, auto, logistic, clam, subbag, *dtfd, scan, max_pred]
    - name: musk1
      source: features
      path: data/musk/musk1.csv
      models: [auto, logistic, clam, subbag, *dtfd, scan, max_pred]
    - name: subtype
      source: features
      path: data/tcga_kidney/pt_files
      labels: data/tcga_kidney/tcga_kidney_subset.csv
      task: classes
      columns: {label: oncotree_code}
      models: &any_task [auto, logistic, clam, subbag, *dtfd]
    - name: survival
      bags_of: subtype
      task: survival
      unit: patient
      columns: {time: survival_months, censored: censorship}
    - {name: age, bags_of: subtype, task: regression, unit: patient, columns: {label: age}}
    - name: bladder
      source: features
      path: data/tcga_bladder/pt_files
      labels: data/tcga_bladder/splits
      splits: data/tcga_bladder/splits
      skip_missing_slides: true
      group_by: tissue_source_site
      task: survival
      unit: patient
      columns: {time: dss_survival_days, censored: dss_censorship}
      models: *any_task

  # The recommended protocol, with its five folds and one seed. Validation chooses between two rates.
  grid: {lr: [1.0e-3, 1.0e-4], attention_kl: [1.0e-12, 1.0e-3]}
  overrides:
    - {models: [clam, bayes_mil_sdpr], epochs: 200, min_epochs: 50, patience: 20} # as published
    - {models: [clam, bayes_mil_sdpr, *sm], grid: {lr: [2.0e-4, 2.0e-5]}}
    - {models: [subbag], grid: {lr: [3.0e-3, 3.0e-4]}}
    - {models: [max_pred, smap_pred], batch_size: 4}
  heatmaps: {models: []}
