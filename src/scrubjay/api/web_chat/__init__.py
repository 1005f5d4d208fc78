"""What the protocols of web front ends share: reading a chat, and putting a turn in the order that a page shows it."""
