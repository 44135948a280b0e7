"""The methods, all behind one protocol."""
