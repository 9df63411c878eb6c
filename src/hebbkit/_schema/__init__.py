"""What parameters and fitted state may be, declared once for checking, saving and loading."""
