"""The process that opens a document. Only this package imports Pillow and PDFium."""
