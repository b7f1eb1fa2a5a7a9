"""Which columns each table has, and the memory that carries them from one run to the next."""
