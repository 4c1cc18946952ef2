"""Plans on a fleet of workers: Temporal hands out the tasks, and git carries the work."""
