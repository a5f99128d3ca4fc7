"""The subprocess that parses documents. Only this package imports Pillow and PDFium.

`__main__` takes commands from the worker. `page.read_page` renders a page (`formats`), gets its
words from the text layer or from Tesseract (`recognition`), and groups them into blocks (`layout`).
`imaging` has the pixel operations that those share, and `boxes` and `words` their common types.
"""
