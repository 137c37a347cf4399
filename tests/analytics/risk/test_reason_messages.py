from gettext import NullTranslations

import pytest

from forewarn.analytics.risk import reason_messages
from forewarn.analytics.risk.reason_registry import REASON_TYPES, STUDENT_REASON_TYPES
from forewarn.analytics.risk.reasons import FEATURES_BY_GROUP
from forewarn.analytics.types import Reason
from forewarn.services.outreach.templates import TEMPLATE_TOPICS
from forewarn.web.panel import labels


@pytest.mark.parametrize("code", REASON_TYPES)
@pytest.mark.parametrize("number", [1, 2])
def test_every_reason_and_data_warning_has_a_message(code, number):
    names = ("days", "earlier_days", "window", "class_days", "opened", "total", "count", "percent", "class_percent")
    values = dict.fromkeys((*names, "accounts", "class_count", "pass_mark"), number) | dict.fromkeys(
        ("title", "section", "source"), "100% %(days)s"
    )
    values |= {"measure": "day_count", "class_count": number, "scope": "test", "group": "half"}
    message = reason_messages.format_reason(Reason(code, values), NullTranslations())
    assert "%(" not in message.replace("100% %(days)s", "")
    assert "1 days" not in message
    assert code in labels.NEXT_STEPS


def test_every_reason_has_a_name_and_a_template():
    assert labels.REASONS.keys() == STUDENT_REASON_TYPES.keys()
    for reason_type in STUDENT_REASON_TYPES.values():
        assert reason_type.template_topic in TEMPLATE_TOPICS
        assert reason_type.feature_group in FEATURES_BY_GROUP
