"""Programs in files. From the bottom:

`archive` is the zip file, and `schema` says what its JSON holds. `records` reads and writes that JSON,
and `forms` ties its records to the compiler's own objects. `describing` turns a plan into a calling
convention, and `calling` turns that back. `code` is the CPU's machine code. `files` puts them together.
"""
