"""What `scrubjay import` does with each kind of source."""
