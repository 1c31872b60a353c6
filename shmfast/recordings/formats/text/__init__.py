"""Formats that are text: delimited, lvm, catman, sensorconnect, knet, peer and csmip.

They share `decoding`, and either `layout` and `rows` for tables, or `wrapped` for a lone channel.
"""
