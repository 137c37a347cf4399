"""The statistics of the site report: reach, what followed a contact, and fairness."""
