from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.io.formats import read_frame
    from bagbench.scoring.slide_summary import summarise

    measures = {
        model: {
            name: read_frame(files[index], "measures")[0]
            for name, files in job.named_inputs.items()
        }
        for index, model in enumerate(job.settings.models)
    }
    tables = summarise(measures)
    for file in job.output:
        write_csv(file, tables[Path(file).stem])
