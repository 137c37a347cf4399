"""The classification of a statement, shared by the xAPI profiles and the database."""

from enum import IntEnum


class StatementKind(IntEnum):
    """The values are stored in the database, and mappings.toml uses the names."""

    NOTHING = 0  # not learning activity by the actor: an enrolment, a login, a voiding
    ACTIVITY = 1
    SUBMISSION = 2  # activity that submits work, with or without a score
    GRADE = 3  # a score given by staff
    OUTCOME = 4  # the final result of the course


# Values of `statements.detail` that qualify a statement's kind.
TEAM_SUBMISSION_DETAIL = "team submission"  # a SUBMISSION that a team-mate of the actor made
PENDING_GRADE_DETAIL = "pending grade"  # a GRADE whose score is not released
ESSAY_ANSWER_DETAIL = "essay answer"  # an ACTIVITY that makes the score of the following SUBMISSION partial
CLEARABLE_ZERO_DETAIL = "clearable zero"  # a GRADE of 0 that, after an earlier grade, may mean that it was cleared
