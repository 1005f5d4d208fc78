"""One search engine for messages, passages, files and tools."""
