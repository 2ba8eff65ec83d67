"""The ways in which a learner ends early and can still be saved."""

from rollouts.errors import RunError, UserError


class Stopped(Exception):
    """The user asked the job to stop."""


RESUMABLE_ERRORS = (RunError, UserError, Stopped)
