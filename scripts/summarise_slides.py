from pathlib import Path

from bagbench.workflow.wrapper import running
from bagbench.io.csv import write_csv
from bagbench.io.formats import read_frame
from bagbench.scoring.slide_summary import summarise

with running(globals()) as job:
    measures = {
        model: {
            name: read_frame(files[index], "measures")[0]
            for name, files in job.named_inputs.items()
        }
        for index, model in enumerate(job.params.models)
    }
    tables = summarise(measures)
    for file in job.output:
        write_csv(file, tables[Path(file).stem])
