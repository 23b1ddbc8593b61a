"""Adapters for agent frameworks, a module each. `docs/frameworks.md` describes them."""
