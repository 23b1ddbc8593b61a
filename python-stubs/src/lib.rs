//! Python signatures and prompts from tool schemas.
