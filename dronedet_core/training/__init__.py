"""Recipes, augmentation, matching, losses and the one training loop."""
