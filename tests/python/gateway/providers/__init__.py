"""Model servers on loopback that refuse what their real provider is documented to refuse."""
