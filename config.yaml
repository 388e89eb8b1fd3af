# The demo: the papers' data settings and every model, at a budget that two cores can pay.
# It applies only when no --configfile is given. docs/settings.md lists every setting.

name: demo # outputs go under results/demo/

fit:
  device: auto
  cells_per_job: 4 # a model's cells share one pass over the data
  threads: 1

synthetic:
  size_sweep: {n: [100, 400, 1000], delta: 2.0} # the paper has 11 sizes, up to 10,000
  delta_sweep: {n: 400, delta: [1.0, 2.0]} # the paper has 10 shifts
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
  # Budgets count steps, because at N = 100 an epoch is a single step.
  steps: 1000
  grid: {lr: [0.1, 0.01], penalty: [0.1, 0.01]} # 4 of the paper's 32 cells
  overrides:
    # Smoke runs: these show that the costly models work, and get no verdict.
    - models: [abmil_emb, smap_emb]
      steps: 20
      grid: {lr: [0.01], penalty: [0.01]}
    - models: [transmil]
      steps: 2
      grid: {lr: [0.01], penalty: [0.01]}
  handcrafted: {delta: [1.0, 2.0, 3.0, 4.0]}
