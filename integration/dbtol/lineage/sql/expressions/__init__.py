"""What an expression stands for, and which columns it reads."""
