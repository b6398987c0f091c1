"""One module for each group of figures. Each has a docstring and `measure()`, which yields them."""
