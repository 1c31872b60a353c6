"""Formats that are text. `decoding`, `layout`, `rows` and `wrapped` serve the others."""
