from .patterns import pattern_grid as pattern_grid
