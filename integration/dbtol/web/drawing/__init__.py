"""Where things go in graphs, charts and timelines. The browser only draws."""
