"""One profile per emitter. Each `map_statement` returns None for the statements of other emitters."""
