# From other programs' features to bags. The user's files are named in the job's settings.


rule import_bag:
    """Import one file of features. That takes less time than a cluster's queue."""
    input:
        settings=settings_file(features.import_bag),
    output:
        bag="<results>/slides/{cohort}/bags/{slide}.parquet",
    log:
        "<logs>/import_bag/{cohort}/{slide}.log",
    wildcard_constraints:
        cohort=one_of(features.folders),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/import_bag.py"


for table, names in features.tables.items():

    rule:
        """Import all the bags of a table of instances, so that it is read once."""
        name:
            f"import_table_{table}"
        input:
            settings=settings_file(features.import_table),
        output:
            expand("<results>/slides/{{cohort}}/bags/{slide}.parquet", slide=names),
        log:
            "<logs>/import_table/{cohort}.log",
        wildcard_constraints:
            cohort=one_of([table]),
        conda:
            ENV
        script:
            "../scripts/import_table.py"
