"""Terminal, JSON, CSV and HTML output of the commands."""
