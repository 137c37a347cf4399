"""Values of `batches.origin`. A course stores one copy of a dataset for each origin."""

FOLDER_ORIGIN = "folder"
STATEMENTS_ORIGIN = "statements"  # not a batch: derived from the `statements` table on every load
MOODLE_LOG_ORIGIN = "moodle log"
BOOKROLL_ORIGIN = "bookroll"
PROGSNAP_ORIGIN = "progsnap2"
PULLED_GRADEBOOK_ORIGIN = "pulled gradebook"
PULLED_ACTIVITY_ORIGIN = "pulled activity"
UPLOADED_GRADEBOOK_ORIGIN = "uploaded gradebook"
EXTENSION_ORIGIN = "staff extension"  # `scores` rows with only `due` and `graded`, recorded in the panel

GRADEBOOK_ORIGINS = (PULLED_GRADEBOOK_ORIGIN, UPLOADED_GRADEBOOK_ORIGIN)  # the more precise origin first
