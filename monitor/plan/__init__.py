"""What a user declares, the step that decides, and the loop over time. Nothing here does I/O."""
