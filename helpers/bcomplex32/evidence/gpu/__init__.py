"""What can be shown about a GPU without one."""
