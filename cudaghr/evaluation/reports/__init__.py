"""An evaluation for people to read: in a terminal, on a page, in LaTeX or in Markdown."""
