"""Operating an installation: backups, health checks and metrics."""
