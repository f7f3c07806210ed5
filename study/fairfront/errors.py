"""Why a study stopped, when the cause is not bad input."""


class StudyError(RuntimeError):
    """The study cannot go on now, as when the disk is full or another driver holds it.

    The message names the cause, and nothing recorded is lost.

    Examples
    --------
    >>> try:
    ...     fairfront.resume("hiring")
    ... except fairfront.StudyError as error:
    ...     print(f"Try again later: {error}")
    """
