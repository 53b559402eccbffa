"""Reads access logs, as text or JSON. They have only a part of each request, and of the reply its status and size."""
