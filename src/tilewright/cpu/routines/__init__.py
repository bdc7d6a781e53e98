"""Routines that all blocks share. They take their sizes at run time, so each is generated only once."""
