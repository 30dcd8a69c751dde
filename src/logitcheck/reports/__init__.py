"""Terminal, JSON, JUnit, Markdown and HTML reports."""
