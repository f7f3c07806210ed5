"""Why a study stopped, when the cause is not bad input."""


class StudyError(RuntimeError):
    """The study cannot go on now. The message names the cause, and nothing recorded is lost."""
