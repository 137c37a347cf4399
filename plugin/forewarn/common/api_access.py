"""What an API token can be granted."""

from typing import Literal, get_args

ApiResource = Literal["courses", "risks", "level-changes", "cases"]
TokenScope = Literal["site", "courses", "caseload"]

API_RESOURCES: tuple[ApiResource, ...] = get_args(ApiResource)
DEFAULT_REQUESTS_PER_MINUTE = 120
MAX_REQUESTS_PER_MINUTE = 10_000
