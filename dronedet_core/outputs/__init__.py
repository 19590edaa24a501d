"""What `predict` writes: tables, pictures and video."""
