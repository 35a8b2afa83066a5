"""The command for restoring."""

COMMANDS = ()
