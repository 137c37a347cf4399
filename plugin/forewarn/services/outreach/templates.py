"""Templates for messages to students."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial

from forewarn.analytics.risk.reason_registry import STUDENT_REASON_TYPES
from forewarn.common.i18n import load_translations
from forewarn.db.database import Connection
from forewarn.db.outreach import class_list, staff_members
from forewarn.services.outreach.snapshot import PanelSnapshot

PLACEHOLDERS = ("name", "course", "sender", "missing_work")
TEMPLATE_TOPICS = (
    "never_active",
    "silence",
    "behind",
    "little_reading",
    "reading_pattern",
    "missed_work",
    "low_scores",
    "again",
    "improved",
    "general",
)
INACTIVITY_TOPICS = ("never_active", "silence")

# Also matches malformed placeholders, such as {first name}, {{name}} and full-width braces, so that they are rejected.
_PLACEHOLDER_PATTERN = re.compile(r"[{\uff5b]{1,3}[\w .'\-]{0,60}[}\uff5d]{1,3}")
_RISK_LABEL_PATTERN = re.compile(
    r"\bat[- ]risk\b|\b(high|medium|low|performance|engagement)[- ]risk\b|\brisk (level|score|band)"
    r"|\ben riesgo\b|\b(alto|bajo|nivel de) riesgo\b|\briesgo (alto|medio|bajo)\b|[高中低]リスク|リスク(が高|レベル)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class MessageTemplate:
    subject: str
    body: str

    def fill_placeholders(self, values: Mapping[str, str]) -> MessageTemplate:
        """Leaves the placeholders whose value is unknown or blank."""
        replacements = {f"{{{name}}}": value for name, value in values.items() if value.strip()}
        fill = partial(_PLACEHOLDER_PATTERN.sub, lambda match: replacements.get(match[0], match[0]))
        return MessageTemplate(" ".join(fill(self.subject).split()), fill(self.body))

    def find_placeholders(self, titles: Iterable[str] = ()) -> list[str]:
        """Returns each distinct placeholder, with its braces. Ignores `titles`, such as "The set {x}"."""
        return list(dict.fromkeys(self._find_matches(_PLACEHOLDER_PATTERN, titles)))

    def find_unknown_placeholders(self, titles: Iterable[str] = ()) -> list[str]:
        known_placeholders = {f"{{{name}}}" for name in PLACEHOLDERS}
        return [text for text in self.find_placeholders(titles) if text not in known_placeholders]

    def find_risk_label(self, titles: Iterable[str]) -> str | None:
        """Returns the first phrase that labels the student as at risk. Ignores `titles`, such as "Value at Risk"."""
        return next(iter(self._find_matches(_RISK_LABEL_PATTERN, titles)), None)

    def _find_matches(self, pattern: re.Pattern[str], titles: Iterable[str]) -> list[str]:
        text = f"{self.subject}\n{self.body}"
        for title in filter(pattern.search, titles):
            text = text.replace(title, "")
        return [match[0] for match in pattern.finditer(text)]


def select_topic(
    student: class_list.Student, has_missing_work: bool, requested_topic: str, *, has_new_activity: bool = False
) -> str:
    """Returns `requested_topic` if usable, else the topic for the case's status or for the highest-ranked reason."""
    # The "missed_work" template lists the missing assessments, so it needs at least one.
    usable_topics = [topic for topic in TEMPLATE_TOPICS if topic != "missed_work" or has_missing_work]
    usable_topics = [topic for topic in usable_topics if not (has_new_activity and topic in INACTIVITY_TOPICS)]
    if requested_topic in usable_topics:
        return requested_topic
    if student.status == "improved":
        return "improved"
    if student.state == "contacted" and not student.undelivered:
        return "again"
    topics = (STUDENT_REASON_TYPES[reason.code].template_topic for reason in student.reasons or ())
    return next((topic for topic in topics if topic in usable_topics), "general")


def load_course_templates(connection: Connection, course_id: int, language: str) -> dict[str, MessageTemplate]:
    custom_texts = staff_members.load_custom_templates(connection, course_id, language)
    return _build_default_templates(language) | {topic: MessageTemplate(*text) for topic, text in custom_texts.items()}


def load_panel_templates(panel: PanelSnapshot, language: str) -> dict[str, MessageTemplate]:
    return load_course_templates(panel.connection, panel.course_id, language)


def save_template(panel: PanelSnapshot, topic: str, language: str, template: MessageTemplate | None) -> None:
    """`template=None` restores the default."""
    with panel.database.begin_write() as connection:
        if template:
            values = asdict(template)
            staff_members.save_template(connection, course_id=panel.course_id, topic=topic, language=language, **values)
        else:
            staff_members.delete_template(connection, panel.course_id, topic, language)


def _build_default_templates(language: str) -> dict[str, MessageTemplate]:
    _ = load_translations(language).gettext
    texts = {
        "never_active": (
            _("Getting started in {course}"),
            _(
                "I have not seen you in the online materials for {course} yet, and I want to be sure that you can get"
                " in. If anything is in the way, reply to this message and we will sort it out together."
            ),
        ),
        "silence": (
            _("Checking in about {course}"),
            _(
                "I have seen less of you in {course} lately and wanted to ask how things are going. If you would like"
                " help picking it up again, reply to this message and we can agree on where to start."
            ),
        ),
        "behind": (
            _("Catching up in {course}"),
            _(
                "There has been a lot of material in {course} so far. If it would help, I can point you to the parts"
                " that matter most for what comes next. Just reply to this message."
            ),
        ),
        "little_reading": (
            _("Reading for the next assessment in {course}"),
            _(
                "The next assessment in {course} builds on the reading. You may be reading on paper or elsewhere, which"
                " is fine. If not, reply to this message and I can point you to the pages to start with."
            ),
        ),
        "reading_pattern": (
            _("Preparing for the next assessment in {course}"),
            _(
                "As you prepare for the next assessment in {course}, it helps to work through the reading in order and"
                " to mark the parts that you may need again. If any part is unclear, reply to this message and we can"
                " go over it together."
            ),
        ),
        "missed_work": (
            _("Your work for {course}"),
            _(
                "I have no record of this work from you: {missing_work}. If you have handed it in, were excused from"
                " it, or it was not set for you, please tell me. If not, reply to this message and we can talk about"
                " your options."
            ),
        ),
        "low_scores": (
            _("Help with {course}"),
            _(
                "Some of the recent work in {course} is hard, and I would be glad to go through it with you."
                " Reply with a time that suits you, or with the question that is giving you the most trouble."
            ),
        ),
        "again": (
            _("Following up about {course}"),
            _("I was in touch recently about {course}. The offer of help stands, and a short reply is enough."),
        ),
        "improved": (
            _("Good to see your progress in {course}"),
            _("I am glad to see your recent work in {course}. Keep going, and tell me if anything gets in the way."),
        ),
        "general": (
            _("How is {course} going?"),
            _("I wanted to ask how {course} is going for you. If there is anything I can help with, just reply."),
        ),
    }
    greeting, farewell = _("Hello {name},"), _("Best wishes,\n{sender}")
    return {
        topic: MessageTemplate(subject, f"{greeting}\n\n{text}\n\n{farewell}")
        for topic, (subject, text) in texts.items()
    }
