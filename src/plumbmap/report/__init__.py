"""What people look at: pages, printed maps and styles."""
