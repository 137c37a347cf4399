"""Moodle's functions for forums. A course with discussions has one forum, whose id is the course's."""

from forewarn.demo.lms.coursework import Discussion
from forewarn.demo.lms.moodle.server import (
    Arguments,
    ServiceError,
    get_course,
    parse_list,
    register_function,
    to_unix_time,
)
from forewarn.demo.lms.state import Lms


@register_function("mod_forum_get_forums_by_courses")
def list_forums(lms: Lms, arguments: Arguments) -> object:
    courses = [get_course(lms, course_id) for course_id in parse_list(arguments, "courseids")]
    return [{"id": int(row.id), "type": "general", "numdiscussions": len(row.discussions)} for row in courses]


@register_function("mod_forum_get_forum_discussions")
def list_discussions(lms: Lms, arguments: Arguments) -> object:
    discussions = get_course(lms, arguments["forumid"]).discussions
    page, page_size = int(arguments["page"]), int(arguments["perpage"])
    by_last_post = sorted(discussions, key=lambda row: row.posts[-1].time, reverse=True)
    return {"discussions": list(map(_serialize_discussion, by_last_post[page * page_size : (page + 1) * page_size]))}


@register_function("mod_forum_get_discussion_posts")
def list_posts(lms: Lms, arguments: Arguments) -> object:
    matches = (row for course in lms.courses for row in course.discussions if row.id == int(arguments["discussionid"]))
    if not (discussion := next(matches, None)):
        raise ServiceError("invalidrecord")
    return {
        "posts": [
            {"author": {"id": int(post.person_id)}, "timecreated": to_unix_time(post.time), "message": post.text}
            for post in discussion.posts
        ]
    }


def _serialize_discussion(discussion: Discussion) -> dict[str, object]:
    first = discussion.posts[0]
    return {
        "discussion": discussion.id,
        "userid": int(first.person_id),
        "created": to_unix_time(first.time),
        "timemodified": to_unix_time(discussion.posts[-1].time),
        "numreplies": len(discussion.posts) - 1,
        "message": first.text,
    }
