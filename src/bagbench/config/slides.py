"""Settings of the slide study."""

from bagbench.config.cohorts import SlideInputs


class Slides(SlideInputs):
    pass
