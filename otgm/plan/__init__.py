"""From a config to keyed steps and jobs. Imports no torch and writes nothing."""
