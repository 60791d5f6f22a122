"""Hugging Face language models as policies, and the task made of a file of prompts."""
