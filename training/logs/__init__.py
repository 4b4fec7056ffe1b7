"""What training from a log needs, whatever the task."""
