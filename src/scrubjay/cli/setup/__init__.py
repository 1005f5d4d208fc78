"""The steps of `scrubjay setup`. Each is saved as soon as it is done."""
