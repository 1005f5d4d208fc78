"""Chat models that run on this computer, in a child process."""
