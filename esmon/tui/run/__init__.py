"""One run: its charts, and the notes that explain them."""
