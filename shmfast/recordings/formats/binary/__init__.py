"""Binary formats, each read through a library."""
