"""Decides which students an activity is assigned to. The grade report judges visibility as the token's user."""

from collections.abc import Collection, Mapping

import msgspec

from forewarn.integrations.moodle import responses as api
from forewarn.integrations.moodle.availability import ConditionEvaluator, evaluate_all, parse_availability
from forewarn.integrations.moodle.client import Call, MoodleClient, encode_options


class CourseAccess:
    def __init__(
        self,
        client: MoodleClient,
        course_id: str,
        evaluator: ConditionEvaluator,
        participants: Mapping[int, Collection[int]],
        graded_users: Mapping[int, Collection[int]],
    ) -> None:
        """`participants` (of assignments) and `graded_users` map course module ids to user ids."""
        self._evaluator, self._participants, self._graded_users = evaluator, participants, graded_users
        sections = client.fetch_if_allowed(build_contents_call(course_id)) or []
        self._modules = {module.id: (module, section) for section in sections for module in section.modules}
        modules = [module for module, _ in self._modules.values()]
        self._conditions = {row.id: parse_availability(row.availability) for row in modules if row.availability}
        self._subsection_module_ids = {row.instance: row.id for row in modules if row.modname == "subsection"}
        self._unrestricted_section_ids = _fetch_unrestricted_section_ids(client, course_id)

    def is_assigned(self, module_id: int, user_id: int) -> bool | None:
        """Returns None if Moodle does not say."""
        is_participant = user_id in self._participants.get(module_id, ())
        if module_id in self._participants and not is_participant:
            return False
        if module_id not in self._modules:
            return None
        module, section = self._modules[module_id]
        if not module.visible:
            return False
        results = [is_participant or self._can_open_section(section, user_id)]
        if module_id in self._conditions:
            results.append(self._evaluator.evaluate(self._conditions[module_id], user_id, is_participant))
        if section.component == "mod_subsection" and section.itemid in self._subsection_module_ids:
            results.append(self.is_assigned(self._subsection_module_ids[section.itemid], user_id))
        return evaluate_all(results)

    def _can_open_section(self, section: api.Section, user_id: int) -> bool | None:
        """No function returns a section's conditions, so its assignments' participants and its grades stand in."""
        if section.id in self._unrestricted_section_ids or section.component == "mod_subsection":
            return True  # a subsection's conditions are copied to its module
        for module in section.modules:
            if user_id in self._participants.get(module.id, ()) or user_id in self._graded_users.get(module.id, ()):
                return True
        has_exact_list = any(row.id in self._participants and not row.availability for row in section.modules)
        return False if has_exact_list else None


def build_contents_call(course_id: str) -> Call[list[api.Section]]:
    arguments = {"courseid": course_id, **encode_options(excludecontents=1)}
    return Call("core_course_get_contents", list[api.Section], arguments)


def build_state_call(course_id: str) -> Call[str]:
    return Call("core_courseformat_get_state", str, {"courseid": course_id})


def _fetch_unrestricted_section_ids(client: MoodleClient, course_id: str) -> set[int]:
    state_json = client.fetch_if_allowed(build_state_call(course_id))
    try:
        sections = msgspec.json.decode(state_json or "", type=api.CourseState, strict=False).section
    except msgspec.DecodeError:  # not allowed, or a course format with another state
        return set()
    return {section.id for section in sections if not section.hasrestrictions}
