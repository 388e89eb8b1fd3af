# Layer this over leaderboard.yaml to train your model alone, and rank it among the archived rivals.
# docs/how-to/enter-leaderboard.md has the command.

name: entry

leaderboard:
  rivals: results/leaderboard.zip

# Far less than the rivals had, so that two cores take minutes. The tables show every budget.
gap:
  seeds: [0]
  steps: 1000
  grid: {lr: [0.1], penalty: [0.1, 0.01]}

slides:
  seeds: [0]
