"""The daemon and what the commands do: registration, reviews, notifications and verification."""
