"""This machine: its folders and files, and the error for when they prevent a verdict."""
