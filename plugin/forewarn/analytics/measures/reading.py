"""5-grams of reading actions, and the measures derived from them."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from forewarn.analytics.measures import engagement
from forewarn.records import Records

NGRAM_LENGTH = 5
READER_ACTION_REGEX = r"^(OPEN|CLOSE|NEXT|PREV|SEARCH|\w+_(JUMP|MARKER|MEMO|BOOKMARK))$"
MAX_MATERIAL_PAGES = 2_000
HAS_PAGE = pl.col("page").is_between(0, MAX_MATERIAL_PAGES) & pl.col("item").is_not_null()

# Each column is the share of a learner's 5-grams that match.
_NGRAM_REGEXES = {
    "reading_steadily": r"^(NEXT ?){5}$",
    "reading_back": r"PREV",
    "reading_with_notes": r"(ADD|CHANGE)_",
    "reading_by_search": r"SEARCH|JUMP",
    "reading_in_glances": r"OPEN CLOSE",
}
READING_COLUMNS = ("reading_patterns", *_NGRAM_REGEXES)


def compute_reading_measures(records: Records) -> pl.DataFrame:
    """One row per learner with a 5-gram: the percentile rank of their 5-gram count, and each pattern's share."""
    if (events := filter_reading_events(records.events)).is_empty():
        return pl.DataFrame(schema={"learner": pl.String} | dict.fromkeys(READING_COLUMNS, pl.Float64))
    shares = {name: pl.col("gram").str.contains(pattern).mean() for name, pattern in _NGRAM_REGEXES.items()}
    by_learner = extract_reading_ngrams(events).group_by("learner", maintain_order=True)
    measures = by_learner.agg(reading_patterns=pl.len(), **shares)
    return measures.with_columns(engagement.compute_percentile_rank(pl.col("reading_patterns")))


def has_reading_actions(records: Records) -> bool:
    """A cheap precondition of the reading forecast: a reading system's actions, or a configured reading test."""
    actions = records.events.select(pl.col("action").unique())
    has_actions = actions.select(engagement.normalize_action_column(actions).str.contains(READER_ACTION_REGEX).any())
    return bool(records.course.studies.reading or has_actions.item())


def filter_reading_events(events: pl.DataFrame, materials: Sequence[str] = ()) -> pl.DataFrame:
    """Events on `materials`, or all reading events if it is empty. No rows if there is only one distinct action."""
    is_selected = pl.col("item").is_in(materials) if materials else pl.col("kind").is_in(["reading", "other"])
    if not events.select((is_selected & (pl.col("action") != "VIEW")).any()).item():
        return events.clear()
    events = events.filter(is_selected)
    events = events.with_columns(engagement.normalize_action_column(events))
    is_reader_action = pl.col("action").str.contains(READER_ACTION_REGEX)
    events = events if materials else events.filter((pl.col("kind") == "reading") | is_reader_action)
    return events if events["action"].n_unique() > 1 else events.clear()


def build_dwell_page_column() -> pl.Expr:
    """The page that is open after each event. A page turn has the page that it leaves, so the next event names it."""
    action = pl.col("action")
    is_turn = action.is_in(["NEXT", "PREV"]) | action.str.ends_with("JUMP")
    continues_reading = (pl.col("item") == pl.col("item").shift(1)) & (action != "OPEN") & HAS_PAGE
    next_page = pl.when(continues_reading).then("page").shift(-1).over("learner")
    return pl.when(is_turn).then(next_page).when(action != "CLOSE").then("page")


def extract_reading_ngrams(events: pl.DataFrame) -> pl.DataFrame:
    """Columns: learner, gram, and the time from which the 5-gram is known. Short events are skipped.

    If `events` has a `mark` column, it is appended to each action as a suffix.
    """
    action = pl.col("action") + pl.col("mark") if "mark" in events.columns else pl.col("action")
    is_long = engagement.compute_gap_seconds("learner") >= engagement.SHORT_EVENT_SECONDS
    long_events = events.filter(is_long.fill_null(True))
    long_events = long_events.select("learner", "time", action).sort("learner", maintain_order=True)
    # The last event is known not to be short only after this delay.
    known_time = pl.col("time") + timedelta(seconds=engagement.SHORT_EVENT_SECONDS)
    actions = [pl.col("action").shift(lag) for lag in reversed(range(NGRAM_LENGTH))]
    grams = long_events.select("learner", known_time, gram=pl.concat_str(actions, separator=" "))
    return grams.filter(pl.col("learner") == pl.col("learner").shift(NGRAM_LENGTH - 1))
