"""The MLflow mirror of a study. MLflow itself is only ever imported by child processes."""
