"""Checks the promises against the sandbox's books, and the chaos run that puts them under strain."""
