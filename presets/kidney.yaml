# Three questions of one set of bags: TCGA's kidney cancers, as the features that Chen et al.
# published with HIPT. Set the two paths. docs/tutorials/kidney.md walks through it.

name: kidney

slides:
  cohorts:
    - name: subtype
      source: features
      path: data/tcga_kidney/pt_files
      labels: data/tcga_kidney/tcga_kidney_subset.csv
      task: classes
      columns: {label: oncotree_code}
    - name: survival
      bags_of: subtype
      task: survival
      unit: patient
      columns: {time: survival_months, censored: censorship} # 1 is a patient who was still alive
    - name: age
      bags_of: subtype
      task: regression
      unit: patient
      columns: {label: age}
