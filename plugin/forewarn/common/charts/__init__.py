"""Chart layout: `geometry` has the scales, ticks and shapes, and `svg` draws the reports' fixed-size charts."""
