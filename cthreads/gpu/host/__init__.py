"""Host values as the device needs them. Nothing here takes a lock or touches a device."""
