# The gap benchmark: how near does each model come to the Bayes estimator, and with how many bags?
# docs/reference/benchmark.md explains the generators and the leaderboard.

name: gap

fit:
  cells_per_job: 32

gap:
  # Add yours as my_package.module:MyModel, here and under `assumptions`.
  models: [auto, scan, max_pred, abmil_conv_pred, smap_pred]
  n: [25, 100, 400]
  seeds: [0] # add more before you compare models that are close
  # The paper's whole grid of 32 cells. Up to N = 400, these steps are also its whole budget.
  steps: 6000
  generators:
    - {name: paper, delta: 2.0}
    - {name: weak, delta: 1.0}
    - {name: wide, delta: 0.5, data: {r: 12, s_low: 20, s_high: 60}} # the authors' harder setting
    - {name: three_features, delta: 1.0, data: {k: 3}}
    - {name: grid, delta: 1.5, data: {layout: grid, r: 2, s_low: 6, s_high: 10}}
    - {name: dense, delta: 2.0, n: [400, 2000], data: {direction: dense}}
    # Whitened, this shift has length 2, so the ceiling is the paper's.
    - {name: correlated, delta: 1.2, n: [400, 2000], data: {correlation: 0.8}}
    - {name: heavy_tailed, delta: 1.5, n: [400, 2000], data: {dof: 3}}
    # None of these is one window along one direction. Each shift gives a Bayes AUROC near 0.94.
    - {name: scattered, delta: 2.25, data: {m: 64, lesion: scattered}}
    - {name: kinds, delta: 2.25, data: {m: 64, kinds: 4}}
    - {name: diffuse, delta: 1.2, data: {m: 64, lesion: diffuse, offset: 0.5}}
    - {name: concepts, delta: 1.85, data: {m: 64, kinds: 2, rule: co_occurrence}}
    # A fifth of CAMELYON16's patches of tissue and of tumour, and a shift set in the same way.
    - name: slide
      delta: 2.85
      n: [100]
      data: {layout: slide, scale: 0.2, min_patches: 3000}
      n_test: 400 # 2 million patches, 260 MB
      overrides: # a bag has 170 times the paper's instances, so list your own model here too
        - {models: [max_pred, abmil_conv_pred, smap_pred, abmil_emb], batch_size: 8, epochs: 300}
        - {models: [abmil_emb], epochs: 100, grid: {lr: [0.1, 0.01], penalty: [0.01, 0.001]}}
  assumptions: # Raff and Holt's tests
    models: [
        auto, scan, logistic, supervised, max_pred, mean_pred, abmil_pred, smap_pred,
        abmil_conv_pred, max_emb, mean_emb, abmil_emb, smap_emb, transmil, dsmil, clam, clam_t,
        transmil_nystrom, bayes_mil_vis, bayes_mil_sdpr, bayes_mil_apcrf, bayes_mil_crf,
      ]
    overrides: # these cost most, so they are narrow and have a quarter of the budget
      - models: [bayes_mil_vis, bayes_mil_sdpr, bayes_mil_apcrf, bayes_mil_crf]
        options: {embedding: 64, hidden: 32, samples: 4}
        epochs: 10
        grid: {lr: [0.1]}
      - models: [transmil_nystrom]
        options: {embedding: 32, heads: 2, landmarks: 4, iterations: 3}
        epochs: 10
        grid: {lr: [0.1]}
