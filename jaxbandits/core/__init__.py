"""The protocols of policies, environments and metrics, and the one step that joins them."""
