"""Probes, one to a file: what each reads from a replay, and its arithmetic.

The arithmetic is functions from tensors to numbers, which know no model family.
"""
