"""What is known of failures: their fixed messages, their remedies, and who provides which library."""
