"""Programs as the driver has compiled them."""
