"""What only the WebAssembly engine needs: its image, and stand-ins for what it lacks."""
