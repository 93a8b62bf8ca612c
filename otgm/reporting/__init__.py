"""Tables, figures and statistics. Reads stored results and imports no model."""
