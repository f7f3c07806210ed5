"""`fairfront reproduce`: the papers' experiments as studies, and their tables and figures."""
