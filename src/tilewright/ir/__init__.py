"""The four graph levels, and the integers and expressions that they share."""
