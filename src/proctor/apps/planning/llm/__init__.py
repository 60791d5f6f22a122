"""This package has a language model draft a plan, and checks what it drafts."""
