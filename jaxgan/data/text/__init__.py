"""Text files, and the windows of characters that are cut from them."""
