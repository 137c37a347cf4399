"""Background jobs: the registry, the worker, the scheduler, and process pools."""
