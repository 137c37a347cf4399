"""The policy for NUL in text from requests, LTI claims and statements."""

NUL_REPLACEMENT = "\ufffd"


def replace_nul(text: str) -> str:
    """PostgreSQL cannot store NUL. Removing it instead could make two different identifiers equal."""
    return text.replace("\0", NUL_REPLACEMENT)


def format_log_value(value: object, max_length: int = 200) -> str:
    """Returns user input as one printable line."""
    return "".join(filter(str.isprintable, str(value).strip()[:max_length]))
