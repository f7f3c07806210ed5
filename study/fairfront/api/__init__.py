"""The public functions and classes, which `fairfront` exports. They are thin, and the commands call them."""
