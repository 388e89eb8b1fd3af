"""bagbench: how far is a multiple instance learning method from the best possible?"""
