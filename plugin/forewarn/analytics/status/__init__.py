"""Each student's status on each assessment. Features, reasons, pages, messages and studies all read it from here."""
