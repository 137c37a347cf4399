"""Use cases of advisors, and of the admins who assign their caseloads."""
