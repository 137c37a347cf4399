from tests.support.statements import (
    PAGE_IRI,
    build_account,
    build_activity,
    build_context,
    build_score_result,
    build_statement,
)

PHRASE, WORD = "ill lately", "unwell"


def build_free_text_statements(text):
    """Build one statement for each field in which emitters send free text."""
    post = build_activity(f"{PAGE_IRI}/post", "http://id.tincanapi.com/activitytype/forum-reply", text)
    keys = ("memo_text", "marker_text", "https://x.example/feedback", "search_term", "comments")
    return [
        build_statement(result={"response": text}),
        build_statement(result={"response": [text]}),
        build_statement(result={"extensions": {"https://x.example/response": {"first": text}}}),
        build_statement(
            target=build_activity(PAGE_IRI, description={"en": text}, choices=[{"description": {"en": text}}])
        ),
        build_statement(
            target=build_activity(PAGE_IRI, extensions={"https://x.example/all": dict.fromkeys(keys, text)})
        ),
        build_statement(target=post),
        build_statement(
            context=build_context(post, build_activity(PAGE_IRI, description={"en": text}, extensions={"note": text}))
        ),
        build_statement(
            context=build_context(extensions={"https://x.example/other": [f"{text} again", f"{text}です"]})
        ),
        build_statement(target=build_statement(id=None, result={"response": text}) | {"objectType": "SubStatement"}),
        build_statement(attachments=[{"display": {"en": text}}]),
        build_statement(remark=f"{text} again"),
    ]


def test_free_text_is_not_stored(receiver):
    statements = build_free_text_statements(PHRASE) + build_free_text_statements(WORD)
    receiver.post_statements(*statements, build_statement(result={"response": "0.512"}))
    database_dump = receiver.dump_database()
    assert receiver.get_statement_counts() == (len(statements) + 1, 0)
    assert [text in database_dump for text in (PHRASE, WORD, "0.512")] == [False, False, True]


def test_free_text_is_not_stored_in_set_aside_statements(receiver):
    statements = build_free_text_statements(PHRASE)
    receiver.post_statements(
        *(build_statement(id=statement["id"], actor=build_account("7")) for statement in statements)
    )
    overrides = [{}, {"timestamp": "never"}, {"verb": 7}]
    invalid_statements = [statement | override for statement in statements for override in overrides]
    invalid_statements += [
        build_statement(result=PHRASE),
        build_statement(result=build_score_result(1, 2, min=3) | {"response": PHRASE}),
        PHRASE,
    ]
    receiver.post_statements(*invalid_statements)
    assert receiver.get_statement_counts() == (len(statements), len(invalid_statements))
    assert PHRASE not in receiver.dump_database()
