"""What the loop decides. Pure: no I/O and no clock."""
