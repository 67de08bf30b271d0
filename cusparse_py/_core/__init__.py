"""What every layer shares: element types, devices, arrays, CSR and the backends' interface."""
