"""Talks to a model through agentic-learning, and prints what the server then holds.

Arguments: the server's address, a model's handle, and the address of the model.
"""

import json
import sys
import uuid

from agentic_learning import AgenticLearning, learning
from openai import OpenAI

url, model, model_url = sys.argv[1:]
client, name = AgenticLearning(base_url=url, api_key="none"), f"n{uuid.uuid4().hex[:8]}"
client.agents.create(agent=name, model=model)
client.memory.create(agent=name, label="pets", value="Has a jay.")
with learning(agent=name, client=client):
    for text in ("I keep bees.", "I keep hens."):
        messages = [{"role": "user", "content": text}]
        OpenAI(base_url=model_url, api_key="none").chat.completions.create(model="gpt-4o-mini", messages=messages)
listed = client.messages.list(agent=name)
print(json.dumps([each.content for each in listed if each.message_type != "system_message"]))
