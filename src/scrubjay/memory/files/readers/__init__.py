"""One reader for each file format. They run in a child process, and each is imported only when it is needed."""
