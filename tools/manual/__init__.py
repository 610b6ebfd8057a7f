"""Makes the man pages and the bash completion from the tables that parse the command line."""
