"""Students' rights, retention and the audit log."""
