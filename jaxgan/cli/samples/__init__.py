"""What `jaxgan sample` writes."""
