"""Reads and rewrites MP4 boxes, fragments and H.264 SEI, to join and check encoded chunks."""
