"""What people see. Views read the journal and keep no state of their own."""
