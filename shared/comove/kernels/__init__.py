"""Compiled inner loops. They trust their arguments: the modules that call them do the checking."""
