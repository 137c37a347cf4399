"""The change tracker: which days of which courses have changed, and which consumers have not caught up."""
