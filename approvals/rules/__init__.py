"""The rules that matter, as pure functions over plain values with the clock passed in."""
