"""Gets a page's words. `scan.read_scan` recognises an image, and `layer_checks` validates a
text layer. Both call Tesseract through `Recogniser`, and `detection` chooses its languages.
"""
