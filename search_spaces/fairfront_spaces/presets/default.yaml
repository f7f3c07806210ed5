# A study replaces this with the preset that suits its data: `trees` or `bins` for a table, else `vectors`.
extends: vectors
