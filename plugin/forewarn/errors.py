class ForewarnError(Exception):
    """An error that the user can fix. Its message is one sentence that names the cause and the fix."""


def describe_failure(error: BaseException) -> str:
    """A message for status pages. Omits the text of other exceptions, which can contain student data."""
    return str(error) if isinstance(error, ForewarnError) else f"{type(error).__name__}: see the server's log."
