"""From files as people have them to the arrays a trial trains on. Imports no torch."""
