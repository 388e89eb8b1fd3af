"""One CT or MRI scan: its files, its orientation, its slices as pictures, and its bag."""
