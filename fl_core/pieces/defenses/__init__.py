"""Defences that need a pool of rules, server data or memory."""
