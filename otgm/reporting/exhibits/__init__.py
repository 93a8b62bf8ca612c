"""What the tables and figures say."""
