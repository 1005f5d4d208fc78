"""Folders and files: reading uploads, showing open files, and searching them by pattern."""
