"""Prompts, and their embeddings: computed once, and read back for training."""
