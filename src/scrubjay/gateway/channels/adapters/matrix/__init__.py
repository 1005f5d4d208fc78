"""Matrix, through its client-server API. Rooms with end-to-end encryption are not supported."""
