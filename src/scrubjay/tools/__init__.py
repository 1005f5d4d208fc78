"""Every kind of tool. `runnable` is what the loop sees of one, and `toolbox` makes those from stored tools."""
