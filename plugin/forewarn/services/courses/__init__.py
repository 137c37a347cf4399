"""Course setup, shared by the admin console, the panel and the command line."""
