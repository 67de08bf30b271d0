"""One backend for each kind of device, with the functions of `DeviceBackend`."""
