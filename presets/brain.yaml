# The first paper's question, of real scans: FLAIR MRI of patients with glioma, and their tumours'
# masks. docs/results/brain.md says where to get them, and has the results.

name: brain

slides:
  cohorts:
    - name: brain
      source: volumes
      path: data/lgg/volumes
      annotations: data/lgg/masks
      region: 8 # every patient has a tumour, so a bag is a run of 8 slices
  # `position`, which sees no image, joins every cohort of scans by itself.
  models:
    - supervised # the ceiling: it is told the training slices' labels
    - logistic
    - max_pred
    - mean_pred
    - abmil_pred
    - abmil_conv_pred
    - smap_pred
    - abmil_emb
    - smap_emb
    - transmil
    - scan
    - auto
  folds: 3
  seeds: [0, 1, 2]
  sizes: [10, 20]
  # A budget that two cores can pay for.
  batch_size: 4
  grid: {lr: [1.0e-3]}
  overrides:
    - {models: [transmil], grid: {lr: [1.0e-4]}, batch_size: 16, epochs: 10, min_epochs: 0, patience: 2}
  heatmaps: {slides: 24}
