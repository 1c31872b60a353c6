"""Whole tasks on files: reading with filters, repairing a file or a folder, and timing."""
