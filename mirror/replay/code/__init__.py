"""The code's side of ranking: the index of what each request runs, and what a diff changes."""
