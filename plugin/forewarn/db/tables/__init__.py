"""One module of tables for each area. migrations/ must match them."""
