"""One module a subcommand, with `add_arguments` and `run`. Its docstring is its help."""
