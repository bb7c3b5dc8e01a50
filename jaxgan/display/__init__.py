"""What a user sees: pictures, progress bars, escaped text and notebook cards."""
