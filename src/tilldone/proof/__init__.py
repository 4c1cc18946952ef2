"""What makes a passing verify command worth believing."""
