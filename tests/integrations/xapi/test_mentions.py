"""The index lists exactly the people whom an erasure would remove from a statement."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from forewarn.integrations.xapi import mentions

KEYS = st.sampled_from(["id", "account", "homePage", "name", "mbox", "mbox_sha1sum", "openid", "member"])
TEXTS = st.sampled_from(["7", "mailto:A@b.example", "c@d.example", "https://lms.example/user/view.php?id=7", "urn:a"])
DOCUMENTS = st.recursive(TEXTS | st.none(), lambda values: st.lists(values) | st.dictionaries(KEYS, values))


@given(DOCUMENTS)
def test_every_person_that_redaction_considers_is_listed(document):
    considered = []
    mentions.redact_mentions(document, considered.append)
    people = set(mentions.list_mentions(document, None))
    assert people == set(considered) - {None}
    statement = {"actor": {"account": {"homePage": "https://lms.example", "name": "6"}}, "context": document}
    assert not people or mentions.can_mention_others(msgspec.json.encode(statement))
