"""What is known of values before the code runs."""
