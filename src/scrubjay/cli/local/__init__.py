"""What an agent may see and do in the user's folder."""
