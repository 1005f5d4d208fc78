"""A reply's Markdown as a tree, and that tree in each platform's format."""
