"""Results, tasks and Pareto fronts as plain values. Nothing here reads or writes."""
