"""Scenes, vectors, tables and run folders: everything that enters or leaves."""
