"""A page and a contact sheet of what a model will see. See docs/preview.md."""
