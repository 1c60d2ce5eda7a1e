"""Runs the rules over files. The editor, the hook and the gate share it."""
