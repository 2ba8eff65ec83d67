"""Teach a vision-language model to solve plane geometry by drawing."""
