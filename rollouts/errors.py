"""The errors that end a command with one message and no traceback."""


class UserError(Exception):
    """A mistake in a user's file, config or command. The message names the file, row or key. Exit status 2."""


class BadProblem(UserError):
    """One problem cannot be shown to the policy. A run that is under way sets it aside."""


class RunError(Exception):
    """The run cannot go on, or would learn something wrong if it did. The message is the diagnosis. Exit status 1."""


def describe(error: BaseException) -> str:
    """Returns one line for an error that is not ours."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
