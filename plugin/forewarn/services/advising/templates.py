"""The templates of an advisor's messages, which are about no single course."""

from forewarn.common.i18n import load_translations
from forewarn.services.outreach.templates import MessageTemplate

ADVISING_TOPICS = ("general", "missed_work", "again")


def build_advising_template(topic: str, language: str) -> MessageTemplate:
    _ = load_translations(language).gettext
    subject, text = {
        "general": (
            _("How is your term going?"),
            _(
                "As your advisor, I wanted to ask how your courses are going. If there is anything I can help with,"
                " reply to this message and we can find a time to talk."
            ),
        ),
        "missed_work": (
            _("Your coursework"),
            _(
                "As your advisor, I see no record of this work from you: {missing_work}. If the record is wrong, please"
                " tell me. If not, reply to this message and we can talk about your options."
            ),
        ),
        "again": (
            _("Following up"),
            _("I was in touch recently. The offer of help stands, and a short reply is enough."),
        ),
    }[topic]
    greeting, farewell = _("Hello {name},"), _("Best wishes,\n{sender}")
    return MessageTemplate(subject, f"{greeting}\n\n{text}\n\n{farewell}")
