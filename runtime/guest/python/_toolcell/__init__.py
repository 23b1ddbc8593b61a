"""What runs inside the sandbox. Scripts can reach all of it, so the host trusts none of it."""
