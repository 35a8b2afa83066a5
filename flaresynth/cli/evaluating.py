"""The command for evaluating."""

COMMANDS = ()
