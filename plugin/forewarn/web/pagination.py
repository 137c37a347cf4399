"""Pagination of in-memory lists. The `pager` macro in templates/setup/parts.html renders the links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from flask import request

DEFAULT_PAGE_SIZE = 50


@dataclass(frozen=True)
class ResultPage[T]:
    rows: Sequence[T]
    number: int
    page_count: int
    total_count: int

    def build_url(self, number: int) -> str:
        args = {name: value for name, value in request.args.items() if name != "done"}
        return "?" + urlencode(args | {"page": number})


def paginate_rows[T](rows: Sequence[T], page_size: int = DEFAULT_PAGE_SIZE) -> ResultPage[T]:
    page_count = max(1, math.ceil(len(rows) / page_size))
    number = min(max(1, request.args.get("page", 1, int)), page_count)
    return ResultPage(rows[(number - 1) * page_size : number * page_size], number, page_count, len(rows))
