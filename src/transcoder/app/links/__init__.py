"""Links: making and revoking them, and finding what one opens."""
