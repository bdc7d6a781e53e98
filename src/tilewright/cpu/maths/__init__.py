"""Vector maths, written over the LLVM builder: elementary functions, divisions and conversions.

Elementary functions take float32 or float64 in any number of lanes. They are within 4 ulp over their
whole range whether or not the machine fuses multiply-adds, and no bits make them trap.
"""
