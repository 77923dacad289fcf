"""The host side: readers, export and the command line."""
