"""Matches the people in a file or a gradebook to learners, by exact identifier and never by name."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import polars as pl

from forewarn.db.courses.catalog import DEFAULT_REALM, StoredCourse
from forewarn.db.courses.gradebooks import map_accounts_to_learners
from forewarn.db.database import Connection
from forewarn.files.person_columns import add_person_columns
from forewarn.integrations.course_urls import list_lms_courses

# Letters that Unicode does not decompose into a base letter and an accent.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"})


class LearnerMatcher:
    def __init__(
        self, connection: Connection, course: StoredCourse, roster: pl.DataFrame, user_ids: Mapping[str, str] = {}
    ) -> None:
        """`user_ids` maps learner keys to the LMS user ids that uploaded rosters gave."""
        self._names_by_key: dict[str, str | None] = dict(roster.select("learner", "name").iter_rows())
        self._user_ids = {key: user for key, user in user_ids.items() if key in self._names_by_key}
        self._keys_by_user = {user: key for key, user in self._user_ids.items()}
        sites = {lms_course.site for lms_course in list_lms_courses(course.settings)}
        home_pages = {url.rstrip("/") for url in course.settings.account_homes}
        self._is_lti_course = course.realm != DEFAULT_REALM
        self._has_lms_keys = self._is_lti_course or bool(home_pages & sites if sites else home_pages)
        self._keys_by_account = map_accounts_to_learners(connection, course, {*sites, *home_pages, course.realm})
        emails = roster.select(pl.col("email").str.to_lowercase(), "learner").drop_nulls()
        roster_emails = dict(emails.filter(pl.col("email").is_unique()).iter_rows())
        self._keys_by_email = roster_emails | map_accounts_to_learners(connection, course, {"mbox"})

    def match(self, people: pl.DataFrame) -> pl.DataFrame:
        """Adds `learner` (null if unmatched) and `reason`: the identifier that matched, or the cause of failure."""
        people = add_person_columns(people)
        matches = [self._match_person(person) for person in people.iter_rows(named=True)]
        return people.hstack(pl.DataFrame(matches, {"learner": pl.String, "reason": pl.String}, orient="row"))

    def _match_person(self, person: dict[str, Any]) -> tuple[str | None, str]:
        user, number, login, email = (person[field] or "" for field in ("user", "number", "login", "email"))
        # A numeric ID number could collide with another person's LMS user id, and vice versa.
        is_unambiguous_number = not (number.isdigit() and self._has_lms_keys)
        is_lti_key = user in self._names_by_key and self._is_lti_course
        candidates = {
            "key": person["key"],
            "LMS id": user if is_lti_key else self._keys_by_account.get(user) or self._keys_by_user.get(user),
            "linked account": self._keys_by_account.get(person["key"] or ("" if login.isdigit() else login)),
            "ID number": number if is_unambiguous_number else None,
            "email": self._keys_by_email.get((email or login or person["key"] or "").lower()) or email.lower(),
            "username": None if login.isdigit() else login,
        }
        matches = {key: reason for reason, key in reversed(candidates.items()) if key in self._names_by_key}
        if len(matches) > 1:
            return None, f"{' and '.join(sorted(matches.values()))} point to different learners"
        return next(iter(matches.items()), None) or self._match_unqualified_id(person, user, number)

    def _match_unqualified_id(self, person: dict[str, Any], user: str, number: str) -> tuple[str | None, str]:
        """Matches an id that may be from another namespace than the roster keys, unless the names differ."""
        if self._user_ids.get(user, user) != user:  # the learner with this key has another user id
            user = ""
        if user in self._names_by_key and self._has_lms_keys:
            return user, "LMS id"
        key, reason = (number, "ID number") if number else (user, "LMS id")
        if key not in self._names_by_key or self._is_lti_course:
            return None, "not on the roster"
        if not are_names_compatible(self._names_by_key[key], person["name"]):
            return None, f"the roster has another name for that {reason}"
        return key, reason


def are_names_compatible(first: str | None, second: str | None) -> bool:
    """True if a name is missing, or they share a word or all their letters. Ignores accents, spacing and order."""
    first_words, second_words = _split_name(first or ""), _split_name(second or "")
    has_same_letters = sorted("".join(first_words)) == sorted("".join(second_words))
    return not first_words or not second_words or has_same_letters or not set(first_words).isdisjoint(second_words)


def _split_name(name: str) -> list[str]:
    decomposed = unicodedata.normalize("NFKD", name).casefold().translate(_BASE_LETTERS)
    return re.findall(
        r"[^\W_]+", "".join(char for char in decomposed if not unicodedata.category(char).startswith("M"))
    )


def reject_duplicate_matches(matches: pl.DataFrame) -> pl.DataFrame:
    """Unmatches all rows that match the same learner, since none of them can be trusted."""
    is_duplicate = pl.col("learner").is_not_null() & pl.col("learner").is_duplicated()
    reason = pl.when(is_duplicate).then(pl.lit("another row matches the same learner")).otherwise("reason")
    return matches.with_columns(learner=pl.when(~is_duplicate).then("learner"), reason=reason)
