"""A thin, typed layer over LLVM: write functions, and have llvmlite compile and link them."""
