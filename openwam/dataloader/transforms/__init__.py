"""Camera layout, augmentation and action transforms. Nothing here imports torch."""
