"""What people read: the report, tables, figures and comparisons. Each is a function of `Results`."""
