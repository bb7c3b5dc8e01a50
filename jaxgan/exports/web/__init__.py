"""The page that runs an exported generator in a browser."""
