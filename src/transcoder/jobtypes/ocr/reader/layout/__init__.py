"""Layout analysis, for text layers and scans alike. `blocks.analyse_layout` finds charts and
figures, splits the rest into columns and tables, and then into lines and paragraphs.
"""
