"""Studies on a remote cluster, through Ray's Jobs API."""
