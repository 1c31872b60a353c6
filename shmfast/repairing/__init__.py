"""Fills lost samples with any model, in a whole recording or in a stream."""
