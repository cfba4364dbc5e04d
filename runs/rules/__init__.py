"""Pure functions over plain values, with the clock passed in."""
