"""Tables for people and for programs. `writer` gives each its forms."""
