"""What `init` suggests for a first action file."""
