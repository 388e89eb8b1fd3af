# Everything from raw input to scores, for the studies that the config turns on.


include: "resources.smk"


if settings.synthetic or settings.gap:

    include: "synthetic.smk"


if settings.slides:

    include: "slides.smk"


include: "archive.smk"
