"""How they look: Markdown, LaTeX, CSV, pictures and the page."""
