"""A job as an earlier release recorded it, beside what today's config asks of it."""

from typing import Any, NamedTuple

from bagbench.plan.run import Plan
from bagbench.runtime.settings import Settings


class Earlier(NamedTuple):
    plan: Plan
    rule: str
    wildcards: tuple[str, ...]
    settings: Settings
    record: dict[str, Any]
