"""The panel's use cases: the work list, cases and messages to students."""
