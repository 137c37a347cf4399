"""Course settings forms, shared by the admin console and the panel."""
