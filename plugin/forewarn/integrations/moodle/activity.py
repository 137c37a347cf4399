"""Each user's last access to a Moodle course, and the times of forum posts. No web service reads Moodle's log."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import count

from msgspec import Struct

from forewarn.errors import ForewarnError
from forewarn.integrations.activity_types import LastAccess, Post
from forewarn.integrations.gradebook_types import GradebookUser
from forewarn.integrations.moodle.client import Call, MoodleClient, encode_options

FORUM_FUNCTIONS = (
    "mod_forum_get_forums_by_courses",
    "mod_forum_get_forum_discussions",
    "mod_forum_get_discussion_posts",
)
DISCUSSION_PAGE_SIZE = 50
_SORT_BY_LAST_POST = 1  # descending, after the pinned discussions


class _User(Struct):
    id: int
    fullname: str | None = None
    idnumber: str | None = None
    username: str | None = None
    email: str | None = None
    lastcourseaccess: int | None = None  # 0 for never; absent if the site hides it from the token's user


class _Forum(Struct):
    id: int
    type: str
    numdiscussions: int = 0


class _Discussion(Struct):
    discussion: int
    created: int  # of the first post
    timemodified: int  # of the last post
    userid: int | None = None
    numreplies: int = 0
    pinned: bool = False


class _DiscussionsResponse(Struct):
    discussions: list[_Discussion]


class _Author(Struct):
    id: int | None = None


class _Post(Struct):
    """Has no field for the subject or the message, so that they are never decoded."""

    author: _Author
    timecreated: int | None = None  # null for a deleted post


class _PostsResponse(Struct):
    posts: list[_Post]


def prefetch_last_accesses(client: MoodleClient, course_ids: Iterable[str]) -> None:
    client.prefetch(map(_build_users_call, course_ids))


def _build_users_call(course_id: str) -> Call[list[_User]]:
    options = encode_options(userfields=",".join(_User.__struct_fields__))
    return Call("core_enrol_get_enrolled_users", list[_User], {"courseid": course_id, **options})


def fetch_last_accesses(client: MoodleClient, course_id: str) -> list[LastAccess]:
    users = client.fetch(_build_users_call(course_id))
    accesses = [
        LastAccess(
            GradebookUser(str(user.id), user.fullname, user.idnumber, user.username, user.email),
            datetime.fromtimestamp(user.lastcourseaccess, UTC) if user.lastcourseaccess else None,
        )
        for user in users
        if user.lastcourseaccess is not None
    ]
    if users and not accesses:
        raise ForewarnError(
            "Moodle hides last access from the token's user, so no activity can be read: "
            "give that user moodle/course:viewhiddenuserfields."
        )
    return accesses


def fetch_posts(client: MoodleClient, course_id: str, since: datetime) -> Iterator[Post]:
    """Yields the posts of the discussions that changed after `since`, where the token may read them."""
    forums = client.call_if_allowed(FORUM_FUNCTIONS[0], list[_Forum], **{"courseids[0]": course_id})
    for forum in forums or ():
        if forum.type == "news" or not forum.numdiscussions:  # only staff post announcements
            continue
        discussions = _fetch_changed_discussions(client, forum.id, since.timestamp())
        calls = {
            row.discussion: Call(FORUM_FUNCTIONS[2], _PostsResponse, {"discussionid": row.discussion})
            for row in discussions
            if row.numreplies
        }
        client.prefetch(calls.values())
        for discussion in discussions:
            posts = [_Post(_Author(discussion.userid), discussion.created)]
            if discussion.numreplies and (response := client.fetch_if_allowed(calls[discussion.discussion])):
                posts += response.posts
            for post in posts:
                if post.author.id and post.timecreated:
                    yield Post(str(post.author.id), datetime.fromtimestamp(post.timecreated, UTC))


def _fetch_changed_discussions(client: MoodleClient, forum_id: int, since: float) -> list[_Discussion]:
    changed: dict[int, _Discussion] = {}
    for page in count():
        arguments = {"sortorder": _SORT_BY_LAST_POST, "page": page, "perpage": DISCUSSION_PAGE_SIZE}
        response = client.call_if_allowed(FORUM_FUNCTIONS[1], _DiscussionsResponse, forumid=forum_id, **arguments)
        rows, known_count = response.discussions if response else [], len(changed)
        changed |= {row.discussion: row for row in rows if row.timemodified >= since or row.pinned}
        if len(changed) - known_count < DISCUSSION_PAGE_SIZE:
            break
    return [row for row in changed.values() if row.timemodified >= since]
