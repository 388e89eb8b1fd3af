# From CT and MRI scans to bags. The user's files are named in the job's settings.

SLICES = "<results>/slides/{owner}/slices/{slide}.parquet"
scans = features.scans


rule encode_scan:
    """Encode every slice of one scan."""
    input:
        encoder=needed_once(scans.encode_scan, each(ENCODER, cohorts.encoder)),
        settings=settings_file(scans.encode_scan),
    output:
        bag="<results>/slides/{cohort}/scans/{slide}.parquet",
    log:
        "<logs>/encode_scan/{cohort}/{slide}.log",
    wildcard_constraints:
        cohort=one_of(scans.cohorts),
    conda:
        ENV
    threads: THREADS
    resources:
        **estimated(scans.encoding),
        gpu=plan.devices.gpus,
    script:
        "../scripts/encode_scan.py"


rule cut_scans:
    """Make a bag of each scan, or of each run of its slices."""
    input:
        scans=each("<results>/slides/{cohort}/scans/{slide}.parquet", scans.encoded),
        settings=settings_file(scans.cut_scans),
    output:
        bags=directory("<results>/slides/{cohort}/bags"),
    log:
        "<logs>/cut_scans/{cohort}.log",
    wildcard_constraints:
        cohort=one_of(scans.cohorts),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/cut_scans.py"


rule label_slices:
    """Store the labels of the bags' slices, which planning has read from masks or a table."""
    input:
        settings=settings_file(scans.label_slices),
    output:
        labels=directory("<results>/slides/{cohort}/patch_labels"),
        outlines=directory("<results>/slides/{cohort}/outlines"),
    log:
        "<logs>/label_slices/{cohort}.log",
    wildcard_constraints:
        cohort=one_of(scans.cohorts),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/label_slices.py"


rule draw_scan:
    """Store one scan's slices as pictures, and draw its check picture."""
    input:
        settings=settings_file(scans.draw_scan),
    output:
        check="<results>/slides/{cohort}/checks/{slide}.jpg",
        slices="<results>/slides/{cohort}/slices/{slide}.parquet",
    log:
        "<logs>/draw_scan/{cohort}/{slide}.log",
    wildcard_constraints:
        cohort=one_of(scans.cohorts),
    conda:
        ENV
    resources:
        **estimated(scans.encoding),
    script:
        "../scripts/draw_scan.py"
