"""Shows records: in the terminal, as JSON and Markdown, as plots and as a site."""
