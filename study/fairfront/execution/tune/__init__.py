"""The executor that runs jobs on Ray Tune, from a child process that keeps Ray out of the caller's."""
