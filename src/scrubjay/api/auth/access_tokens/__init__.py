"""What an access token may request, and what it sees of the response."""
