"""A large file is prepared by worker processes."""

import json

from forewarn.db.statements import keys
from forewarn.services.statements import file_import
from tests.services.statements.test_file_import import import_statements
from tests.support.statements import build_account, build_statement


def test_workers_retain_the_order_of_the_file(lms, monkeypatch):
    for name, value in (("LARGE_IMPORT_BYTES", 0), ("BATCH_TEXT_COUNT", 3), ("MERGE_INTERVAL", 4)):
        monkeypatch.setattr(file_import, name, value)
    monkeypatch.setattr(keys, "MERGE_THRESHOLD", 1)
    statements = [build_statement(target=f"urn:page:{index}") for index in range(40)]
    conflict = statements[0] | {"actor": build_account("7")}
    lines = "\n".join(map(json.dumps, [*statements, statements[1], conflict, {"actor": "nobody"}]))
    assert "line 44" in import_statements(lms, lines + '\n{"actor": 01}', fails=True)
    assert import_statements(lms, lines) == "43 statements: 40 new, 1 already stored, 2 set aside.\n"
    assert lms.export_event_rows("learner", "item") == [("6", f"urn:page:{index}") for index in range(40)]
