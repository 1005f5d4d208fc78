"""Who is calling, and what each kind of key or token may do and see."""
