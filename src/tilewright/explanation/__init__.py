"""`tw.explain`: one HTML page about a compiled program.

An `Account` compiles the program again, and notes what the passes do. Each other module turns that into
what one view of the page shows. The templates, styles and scripts are in `page`.
"""

from tilewright.explanation.explaining import explain

__all__ = ["explain"]
