"""The routes of OpenAI's API, in which a model is an agent."""
