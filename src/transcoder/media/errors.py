"""Errors that can be caught without loading the library that finds them."""


class BadImage(ValueError):
    """Its text says why, and follows the image's name in a sentence."""
