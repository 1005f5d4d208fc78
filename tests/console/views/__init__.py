"""One module for each area. Its `views(scene)` gives each view's address, steps, and a text that shows it is complete.

A step is the name of a button to press, or a function of the page.
"""
