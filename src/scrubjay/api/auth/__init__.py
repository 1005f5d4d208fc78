"""Who is calling, and what each kind of caller may do and see. `gate.py` is the way in.

- `local/`: the server's own OS user, who needs no key, and the admin keys that the server makes for itself.
- `access_tokens/`: what a web page's token may request, and what is removed from its responses.
- `tool_tokens.py`: what a tool's code may request during its call.
"""
