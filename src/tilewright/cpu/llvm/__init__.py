"""A thin, typed layer over llvmlite: write functions, compile them, link them."""
