"""Converts subtitles, chapters and language tags to the forms that the outputs store."""
