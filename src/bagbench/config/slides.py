"""Settings of the slide study."""

from bagbench.config.section import Section


class Slides(Section):
    pass
