# What a clinical paper asks, of TCGA's kidney and bladder cancers: HIPT's features, in PANTHER's
# folds by hospital. docs/tutorials/clinical.md says where to get them, and walks through it.

name: clinical

slides:
  cohorts:
    - name: kidney
      source: features
      path: data/tcga_kidney/pt_files
      labels: data/tcga_kidney/hospital_splits
      splits: data/tcga_kidney/hospital_splits
      skip_missing_slides: true
      group_by: tissue_source_site
      task: survival
      unit: patient
      columns: &columns
        time: dss_survival_days
        censored: dss_censorship
        covariates: [ajcc_pathologic_tumor_stage, age_at_initial_pathologic_diagnosis]
        subgroups: [sex, age_at_initial_pathologic_diagnosis]
    - name: bladder
      source: features
      path: data/tcga_bladder/pt_files
      labels: data/tcga_bladder/splits
      splits: data/tcga_bladder/splits
      skip_missing_slides: true
      group_by: tissue_source_site
      task: survival
      unit: patient
      columns: *columns

    # Two classes: developed on the first fold's training hospitals, and validated on its others.
    - &grade
      name: grade
      bags_of: kidney
      labels: data/tcga_kidney/hospital_splits/k=0/train.csv
      splits: null
      group_by: case_id
      task: classes
      columns: {label: histological_grade}
      positive: [G3, G4]
      negative: [G1, G2]
    - <<: *grade
      name: other_hospitals
      labels: data/tcga_kidney/hospital_splits/k=0/test.csv
  predict: {cohorts: [other_hospitals], trained_on: [grade]}
  operating_point: {sensitivity: 0.9}
