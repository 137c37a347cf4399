"""Flask views, forms and sessions."""
