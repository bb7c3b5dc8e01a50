"""The rules that turn a folder of image files into a table of (file, label, split)."""
