"""Deskewing, illumination and morphology on Pillow images. `Raster` analyses one page."""
