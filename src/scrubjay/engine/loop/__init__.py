"""The agent loop: the prompt, the model call, tool calls and compaction."""
