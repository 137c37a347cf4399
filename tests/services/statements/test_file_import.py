import json

from tests.support.statements import (
    PAGE_IRI,
    build_activity,
    build_score_result,
    build_statement,
    compute_percent_scores,
)

FILE_SERIALIZERS = {
    "array": json.dumps,
    "indented array": lambda statements: "\ufeff\n" + json.dumps(statements, indent=2),
    "lines": lambda statements: "\n".join(map(json.dumps, statements)),
    "Windows lines": lambda statements: "\ufeff" + "\r\n\r\n".join(map(json.dumps, statements)) + "\r\n",
    "old Mac lines": lambda statements: "\r".join(map(json.dumps, statements)),
    "indented objects": lambda statements: "\n".join(json.dumps(statement, indent=2) for statement in statements),
    "an LRS's page": lambda statements: json.dumps({"statements": statements, "more": ""}).replace("[{", "[\n{"),
    "Learning Locker's records": lambda statements: json.dumps(
        [{"statement": statement, "hash": "0a"} for statement in statements]
    ),
}


def import_statements(receiver, content, fails=False):
    file = receiver.directory / "statements.json"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return receiver.forewarn("import", "statements", file, "--source", "archive", fails=fails).stderr


def test_every_file_format_gives_the_same_result_as_the_endpoint(lms):
    edge_case_activity = build_activity(PAGE_IRI, name="Caf\0é", extensions={"urn:count": 10**30, "urn:ratio": 0.10})
    statements = [
        build_statement(id=None, target=edge_case_activity, result=build_score_result(1.5, 2)),
        build_statement(),
        {"actor": "nobody"},
    ]
    assert import_statements(lms, json.dumps(statements)) == "3 statements: 2 new, 0 already stored, 1 set aside.\n"
    for name, serialize in FILE_SERIALIZERS.items():
        assert (
            import_statements(lms, serialize(statements)) == "3 statements: 0 new, 2 already stored, 1 set aside.\n"
        ), name
    lms.post_statements(*statements)
    assert lms.get_statement_counts() == (2, 1)
    assert compute_percent_scores(lms.export_datasets()) == [("6", PAGE_IRI, 75)]


def test_a_malformed_file_is_reported_and_stores_nothing(receiver):
    statements = [build_statement() for _ in range(1_200)]
    assert "line 1201" in import_statements(receiver, FILE_SERIALIZERS["lines"](statements) + '\n{"actor', fails=True)
    assert "after 1199 statements" in import_statements(receiver, json.dumps(statements)[:-20], fails=True)
    assert "pass --encoding" in import_statements(receiver, json.dumps(statements).encode("utf-16"), fails=True)
    assert "line 1" in import_statements(receiver, "actor,verb\n", fails=True)
    assert receiver.get_statement_counts() == (0, 0)
    assert "1,200 new" in import_statements(receiver, json.dumps(statements))


def test_an_invalid_utf8_byte_is_reported_with_its_line_number(receiver):
    lines = FILE_SERIALIZERS["lines"]([build_statement() for _ in range(100)]).encode()
    message = import_statements(receiver, lines + '\n{"actor": "Café"}'.encode("cp1252"), fails=True)
    assert "line 101" in message
    assert "pass --encoding" in message
    assert receiver.get_statement_counts() == (0, 0)
