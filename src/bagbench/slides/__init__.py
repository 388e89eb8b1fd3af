"""From whole-slide images, or features made elsewhere, to bags."""
